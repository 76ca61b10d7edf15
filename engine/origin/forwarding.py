"""Tells mail that a mailing list or a forwarder passed on, which breaks SPF and often DKIM.

Headers alone prove nothing: the mailbox that they name must be at a domain that has authenticated.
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
from postsift.engine.origin.lists import without_tag
from postsift.engine.origin.results import Authentication

# The envelope senders of the Sender Rewriting Scheme, and of Gmail's and Microsoft's forwarding.
_REWRITTEN = re.compile(r"^srs[01][=+-]|\+caf_=|\+srs=")
_MAILTO = re.compile(rb"<mailto:([^<>?\s]+)", re.IGNORECASE)
_ADDRESSEES = 50


def list_address(head: Head, found: Authentication) -> str:
    """The address in List-Post, if its domain has authenticated."""
    posted = _MAILTO.search(head.first(b"list-post"))
    address = canonical_address(posted[1].decode(errors="replace")) if posted else ""
    owner = _owner(address)
    return address if owner in found.vouchers and owner not in domains("free-mail") else ""


def passed_on_by(
    head: Head, sender: str, found: Authentication, recipients: Collection[str]
) -> str:
    """The list or forwarding mailbox, of a message that is not addressed to its recipients here."""
    list_fields = (b"list-id" in head.by_name) + (b"list-post" in head.by_name)
    is_rewritten = bool(_REWRITTEN.search(sender))
    if not (list_fields or is_rewritten):
        return ""
    carriers = found.vouchers if is_rewritten else found.vouchers - domains("free-mail")
    shown = split_mailboxes(head.first(b"to") + b"," + head.first(b"cc"))[1][:_ADDRESSEES]
    addressees = [canonical_address(address) for address in shown]
    here = {canonical_address(recipient) for recipient in recipients}
    if not here.isdisjoint(addressees):
        return ""
    if named := next((each for each in addressees if _owner(each) in carriers), ""):
        return named
    # Notices often go out as blind copies, with an address of their own sender in To.
    owners = set(map(_owner, addressees))
    is_blind_copy = owners == {_owner(head.author)} and owners.isdisjoint(map(_owner, here))
    is_carried = _owner(sender) in carriers and (is_rewritten or list_fields == 2)
    mailbox = without_tag(sender.partition("@")[0], "+")
    return f"{mailbox}@{domain_of(sender)}" if is_blind_copy and is_carried else ""


def _owner(address: str) -> str:
    return organisation(domain_of(address))
