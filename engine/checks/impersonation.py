"""A stranger who goes by the name or the address of one of the site's people.

Lists and well-known services honestly write under the name of whoever used them. A name that was
only learnt is given more room than one that the admin protects, since namesakes exist.
"""

import re

from postsift.engine.checks.authentication import forwarder_of
from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.content.likeness import plain, shape
from postsift.engine.content.people import keys_in
from postsift.engine.context import Context
from postsift.engine.feedback.contacts import is_reply, was_written_to, writes_from
from postsift.engine.mail.addresses import (
    canonical_address,
    domain_of,
    organisation,
    split_mailboxes,
)
from postsift.engine.mail.hosts import is_free_mail, is_well_known
from postsift.engine.mail.names import shown_name
from postsift.engine.origin.lists import without_tag
from postsift.engine.reasons import Code
from postsift.engine.settings.site import SiteSettings

CHECK = Check("impersonation", needs=Needs.TEXT)
PROTECTED_NAME = CHECK.code(
    "PROTECTED_NAME", "A stranger goes by a name in `site.people`.", 5.0, "hard"
)
COLLEAGUE_NAME = CHECK.code(
    "COLLEAGUE_NAME", "A stranger goes by the name of one of the site's own senders.", 5.0, "hard"
)
OWN_ADDRESS_IN_NAME = CHECK.code(
    "OWN_ADDRESS_IN_NAME", "A stranger's name shows one of the site's addresses.", 5.0, "hard"
)
SIMILAR_NAME = CHECK.code(
    "SIMILAR_NAME",
    "A stranger's name is the site's domain, or a protected surname with its initial.",
    2.5,
)
NAME_BY_SERVICE = CHECK.code(
    "NAME_BY_SERVICE", "A list or a service writes under the name of one of the site's people.", 1.0
)

_DOMAIN_IN_NAME = re.compile(r"(@ ?|[(\[]at[)\]] ?)?((?<![\w.-])[\w-]++(?:\.[\w-]++)+)")
_ON_BEHALF = re.compile(r"\b(?:via|on behalf of|im auftrag von|über)\b", re.IGNORECASE)
_SHOWN, _NAME_CHARS = 80, 300

Finding = tuple[Code, str]


@CHECK.at(Phase.BODY)
def find_borrowed_name(context: Context) -> None:
    site, name = context.policy[SiteSettings], shown_name(context.message)[:_NAME_CHARS]
    if context.envelope.login or not (site.people or context.feedback.contacts or "." in name):
        return
    author = canonical_address(context.head.author)
    own = site.own_domains(context.envelope.recipients)
    mailbox, at, domain = author.rpartition("@")
    untagged = without_tag(mailbox, context.policy.origin.recipient_delimiter) + at + domain
    # Whether it really is from such an address is for the forgery check to say.
    if organisation(domain) in own or not site.addresses.isdisjoint((author, untagged)):
        return
    is_inside = context.client.ip and not context.is_from_outside
    if is_inside and domain in map(domain_of, site.addresses) and not is_free_mail(domain):
        return  # on its way out, where the recipients' domains are not the site's
    findings = [
        _own_address(name, domain, own, site),
        _protected(name or mailbox, domain, site),
        _learnt(name, author, own, context),
    ]
    if found := [finding for finding in findings if finding]:
        code, text = max(found, key=lambda finding: context.policy.points_for(finding[0]))
        text = f"{text}, but the address is {author[-_SHOWN:]!r}"
        if not _is_service(name, author, code, context):
            context.add(code, text)
        elif code is not SIMILAR_NAME and context.policy.points_for(code):
            context.add(NAME_BY_SERVICE, f"{text}, which writes for others")


def _protected(name: str, domain: str, site: SiteSettings) -> Finding | None:
    if not site.people:
        return None
    keys, initialled = keys_in(name)
    named = next((site.by_key[key] for key in keys if key in site.by_key), None)
    person = named or site.by_initial.get(initialled)
    if not person:
        return None
    code = PROTECTED_NAME if named or is_free_mail(domain) else SIMILAR_NAME
    return code, f"the name {name[:_SHOWN]!r} passes for {person.name!r}"


def _own_address(name: str, domain: str, own: frozenset[str], site: SiteSettings) -> Finding | None:
    if "." not in name or not domain:
        return None
    shown, finding = plain(name), None
    shapes = set(map(shape, own))
    for at, named in _DOMAIN_IN_NAME.findall(shown):
        if shape(organisation(named)) in shapes:
            if at:
                return OWN_ADDRESS_IN_NAME, f"the name {name[:_SHOWN]!r} shows an address of ours"
            finding = SIMILAR_NAME, f"the name {name[:_SHOWN]!r} shows our domain"
    if "@" in shown and not site.addresses.isdisjoint(split_mailboxes(shown.encode())[1]):
        return OWN_ADDRESS_IN_NAME, f"the name {name[:_SHOWN]!r} shows a protected address"
    return finding


def _learnt(name: str, author: str, own: frozenset[str], context: Context) -> Finding | None:
    contacts = context.feedback.contacts
    if not (contacts and writes_from(contacts, name, own)):
        return None
    is_known = was_written_to(contacts, author) or is_reply(contacts, context.head)
    if is_known or writes_from(contacts, name, [organisation(domain_of(author))]):
        return None
    return COLLEAGUE_NAME, f"the name {name[:_SHOWN]!r} is that of one of our own senders"


def _is_service(name: str, author: str, code: Code, context: Context) -> bool:
    head, domain = context.head, domain_of(author)
    if code is COLLEAGUE_NAME and forwarder_of(context):
        return True
    if past := context.recollection:
        if any(reason.code == NAME_BY_SERVICE.name for reason in past.reasons):
            return True
        is_doubted = context.sender.author == "unproven"
    else:
        # Where nothing could be verified, the address is taken at its word.
        is_doubted = context.sender.author == "unproven" and bool(context.authentication.results)
    if is_doubted or is_free_mail(domain):
        return False
    is_for_another = bool(_ON_BEHALF.search(name))
    addressees = split_mailboxes(head.first(b"to") + b"," + head.first(b"cc"))[1]
    is_list = b"list-id" in head.by_name and head.author in addressees
    if code is COLLEAGUE_NAME:
        return is_well_known(domain) or is_for_another or is_list
    return is_well_known(domain) or (is_for_another and is_list)
