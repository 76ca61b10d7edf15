"""What the shipped lists, and the look of its name, say of a host."""

import re
from functools import lru_cache
from typing import Literal

from postsift.engine.lists import domains
from postsift.engine.mail.addresses import organisation
from postsift.engine.networks import is_public, parse_ip

Kind = Literal[
    "reserved", "address", "shortener", "shared", "rented", "popular", "abused-ending", "unknown"
]

_RESERVED = re.compile(r"(?:^|\.)(?:example(?:\.(?:com|net|org))?|test|invalid|localhost)\Z")
# No language has six such consonants in a row, or keeps changing between letters and digits.
_RANDOM = re.compile(r"[bcdfgjklmnpqrstvwxz]{6}|[a-z]\d+[a-z]+\d+[a-z]|[a-z][._-]?\d{5}")


@lru_cache(maxsize=4096)
def kind_of(host: str) -> Kind:
    if is_reserved(host):
        return "reserved"
    if host[-1:].isdigit() or host.startswith("["):
        # Alerts link to the site's own machines.
        return "address" if is_public(parse_ip(host)) else "reserved"
    host = host.removeprefix("www.")
    if host in domains("shorteners"):
        return "shortener"
    labels = host.split(".")[-6:]
    parents = [".".join(labels[start:]) for start in range(1, len(labels) - 1)]
    if not domains("shared-pages").isdisjoint((host, *parents)):
        return "shared"
    owner = organisation(host)
    suffix = owner.partition(".")[2]
    # A public suffix such as web.app belongs to a host that rents out names. Registries have
    # suffixes of two parts only under a country's ending.
    is_rented_suffix = "." in suffix and len(labels[-1]) > 2
    if is_rented_suffix or not domains("rented").isdisjoint(parents):
        return "rented"
    if owner in domains("popular"):
        return "popular"
    return "abused-ending" if suffix in domains("abused-endings") else "unknown"


def is_reserved(host: str) -> bool:
    """Names for examples and tests (RFC 2606), of which nothing can be known."""
    return bool(_RESERVED.search(host))


def is_free_mail(domain: str) -> bool:
    return domain in domains("free-mail")


def is_well_known(domain: str) -> bool:
    """Whether mail from it is a popular domain's own, and not just anyone's."""
    kind = kind_of(domain)
    # A file host's own mail is as good as any.
    is_popular = kind == "popular" or (kind == "shared" and domain in domains("popular"))
    return is_popular and not is_free_mail(domain)


def looks_random(name: str) -> bool:
    return "xn--" not in name and bool(_RANDOM.search(name))
