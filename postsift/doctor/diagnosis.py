"""What a check of `postsift doctor` finds, and the checks of libarchive and DNS."""

from collections.abc import Iterator
from importlib import import_module
from typing import Literal, NamedTuple

from postsift.engine.origin.blocklists import Blocklists
from postsift.engine.origin.resolver import DnsFailure, Lookups, resolver_for
from postsift.engine.settings.policy import Policy

NEEDS_ROOT = "Run doctor with sudo."


class Diagnosis(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    text: str
    remedy: str = ""


def check_libarchive() -> Diagnosis:
    try:
        import_module("postsift.engine.mail.attachments.formats.archives")
    except (OSError, AttributeError) as error:  # the second from a library that is too old
        text = f"7z, tar, ISO and compressed attachments are not opened: {error}"
        return Diagnosis("warning", text, "Install libarchive, and restart the daemon.")
    return Diagnosis("ok", "libarchive is there, to open attachments")


def check_dns(policy: Policy) -> Iterator[Diagnosis]:
    if not policy.dns.enabled:
        yield Diagnosis("ok", "DNS is switched off")
        return
    lookups = Lookups(resolver_for(policy.dns.servers, policy.dns.timeout))
    blocklists = Blocklists(policy.dns.blocklists, lookups)
    try:
        lookups.get("_dmarc.example.org", "TXT")
    except DnsFailure:
        remedy = "Mend /etc/resolv.conf or dns.servers. Until then no sender is authenticated."
        yield Diagnosis("problem", f"DNS gives no answer within {policy.dns.timeout:g} s", remedy)
        return
    yield Diagnosis("ok", "DNS answers")
    for entry in {entry.zone: entry for entry in policy.dns.blocklists}.values():
        if kinds := blocklists.kinds(entry):
            yield Diagnosis("ok", f"{entry.name} lists {' and '.join(f'{k}s' for k in kinds)}")
        else:
            remedy = "Check its name. Many lists refuse public resolvers: run one of your own."
            text = f"{entry.name} fails its test entries ({blocklists.health(entry).fault})"
            yield Diagnosis("problem", f"{text}, and is not used", remedy)
