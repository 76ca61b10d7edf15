"""SPF (RFC 7208) by pyspf, on our resolver."""

import re
from contextvars import ContextVar
from typing import Any

import spf

from postsift.engine.mail.addresses import canonical_domain, domain_of
from postsift.engine.origin.client import Client
from postsift.engine.origin.faults import DnsFailure, log_fault
from postsift.engine.origin.resolver import Lookups
from postsift.engine.origin.results import Result

_INCLUDED = re.compile(rb" (?:[-+~?]?include:|redirect=)([\w.-]+)(?= |\Z)", re.IGNORECASE)


class _Questions:
    """pyspf asks for one record after another, so those that a record includes are asked ahead."""

    def __init__(self, lookups: Lookups) -> None:
        self._lookups = lookups
        self._ahead_left: int = spf.MAX_LOOKUP

    def answer(self, name: str, kind: str) -> list[tuple[tuple[str, str], Any]]:
        try:
            records = self._lookups.get(name, kind)
        except DnsFailure as failure:
            raise spf.TempError("DNS failed") from failure
        if kind != "TXT":
            return [((name, kind), record) for record in records]
        for record in filter(spf.RE_SPF.match, records):
            for included in _INCLUDED.findall(record)[: self._ahead_left]:
                self._ahead_left -= 1
                self._lookups.start(included.decode(), "TXT")
        return [((name, kind), [record]) for record in records]


_questions: ContextVar[_Questions] = ContextVar("questions")


def spf_domain(sender: str, helo: str) -> str:
    """Empty if there is none that could have a record."""
    domain = domain_of(sender) if sender else canonical_domain(helo)
    return domain if "." in domain and domain.isascii() and not domain.startswith("[") else ""


def check_spf(client: Client, sender: str, lookups: Lookups) -> Result:
    domain = spf_domain(sender, client.helo)
    outcome = "none"
    if client.ip and domain:
        _questions.set(_Questions(lookups))
        # pyspf splits at the first @, which a quoted local part may hold.
        local = sender.rpartition("@")[0].replace("@", "") or "postmaster"
        try:
            query = spf.query(str(client.ip), f"{local}@{domain}", canonical_domain(client.helo))
            # An explanation costs a look-up, and nobody is shown it.
            query.get_explanation = lambda spec: None
            outcome = query.check()[0]
        except Exception as error:
            log_fault("SPF", domain, error)
            outcome = "permerror"
    return Result("spf", outcome, domain, not sender)


# pyspf has no other way to be given a resolver.
spf.DNSLookup = lambda name, kind, *_: _questions.get().answer(name, kind)
