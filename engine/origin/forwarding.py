"""Tells mail that a mailing list or a forwarder passed on, which breaks SPF and often DKIM.

Headers alone prove nothing. The message must be addressed to a mailbox at the very domain that
has authenticated as its carrier, and to none of its recipients here.
"""

import re
from collections.abc import Collection

from postsift.engine.lists import domains
from postsift.engine.mail.addresses import (
    canonical_address,
    domain_of,
    organisation,
    split_mailboxes,
)
from postsift.engine.mail.message import Head
from postsift.engine.origin.results import Authentication

# The envelope senders of the Sender Rewriting Scheme, and of Gmail's and Microsoft's forwarding.
_REWRITTEN = re.compile(r"^srs[01][=+-]|\+caf_=|\+srs=")
_ADDRESSEES = 50


def passed_on_by(
    head: Head, sender: str, found: Authentication, recipients: Collection[str]
) -> str:
    """The address of the list, or of the mailbox that forwards. Empty if there is none."""
    is_list = b"list-id" in head.by_name or b"list-post" in head.by_name
    if not (is_list or _REWRITTEN.search(sender)):
        return ""
    passed = [r for r in found.results if r.outcome == "pass" and r.method in ("spf", "dkim")]
    carriers = {organisation(r.domain) for r in passed if r.domain and not r.is_helo}
    if not _REWRITTEN.search(sender):
        carriers -= domains("free-mail")
    shown = split_mailboxes(head.first(b"to") + b"," + head.first(b"cc"))[1][:_ADDRESSEES]
    addressees = [canonical_address(address) for address in shown]
    if not set(addressees).isdisjoint(map(canonical_address, recipients)):
        return ""
    return next((each for each in addressees if organisation(domain_of(each)) in carriers), "")
