"""The `[dns]` section, which all checks that look something up share."""

from dataclasses import dataclass

from postsift.engine.origin.zones import ENTRY_FORM, Blocklist, parse_blocklist
from postsift.engine.settings import values
from postsift.engine.settings.fields import section, setting


@section("dns")
@dataclass(frozen=True)
class Dns:
    """Look-ups for SPF, DKIM, DMARC, ARC and blocklists."""

    enabled: bool = setting(True, values.FLAG, "False means no look-up of any kind.")
    servers: tuple[str, ...] = setting((), values.SERVERS, "Empty means the system's.")
    blocklists: tuple[Blocklist, ...] = setting(
        (),
        values.list_of(values.Kind(ENTRY_FORM, parse_blocklist)),
        "[Lists](origin.md#dns-blocklists) of client addresses, link domains, or both.",
    )
    timeout: float = setting(
        2.0, values.number(0.01, 30), "Seconds for all of a message's look-ups together."
    )
