"""The signed links by which a digest lets its reader in. Nothing of a link is stored."""

import hmac
import secrets
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode

from postsift.engine.settings.web import WebSettings
from postsift.engine.store.database import Database
from postsift.engine.store.schema import setting
from postsift.engine.store.tables import settings


def link_for(database: Database, address: str, web: WebSettings) -> str:
    """Empty if the policy does not say where the console is."""
    if not web.url:
        return ""
    name = urlsafe_b64encode(address.encode()).decode().rstrip("=")
    claim = f"{name}.{int(time.time() + web.link_days * 86400)}"
    return f"{web.url.rstrip('/')}/my/{claim}.{_signature(database, claim)}"


def address_in(database: Database, token: str) -> str | None:
    """None for a link that has expired, or that this site did not make."""
    claim, _, signature = token.rpartition(".")
    if not (token.isascii() and hmac.compare_digest(signature, _signature(database, claim))):
        return None
    name, _, until = claim.partition(".")
    return urlsafe_b64decode(name + "==").decode() if time.time() < int(until) else None


def site_key(database: Database, purpose: str) -> str:
    """A secret that all hosts share. It is made on first use."""
    name = f"key for {purpose}"
    if not setting(database, name):
        new = database.insert(settings).values(name=name, value=secrets.token_hex(32))
        database.execute(new.on_conflict_do_nothing())
    return setting(database, name)


def _signature(database: Database, claim: str) -> str:
    return hmac.new(site_key(database, "links").encode(), claim.encode(), "sha256").hexdigest()[:32]
