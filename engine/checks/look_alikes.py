"""A domain in From or Reply-To that is made to pass for the site's own, or for a correspondent's.

A company often has its name under several endings, or with a word added, so those are only a sign.
A domain that is well known, or that the site's users write to, has a standing of its own.
"""

from functools import lru_cache

from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.content.likeness import marks, plain_label, probes, shape
from postsift.engine.context import Context
from postsift.engine.feedback.contacts import (
    MISTAKEN_ENDINGS,
    is_known_domain,
    resembles_known_domain,
    was_written_to,
)
from postsift.engine.mail.addresses import domain_of, organisation, split_mailboxes
from postsift.engine.mail.hosts import is_free_mail, is_well_known
from postsift.engine.reasons import Code
from postsift.engine.settings.site import SiteSettings

CHECK = Check("look_alikes", needs=Needs.TEXT)
OWN_LOOK_ALIKE = CHECK.code(
    "OWN_LOOK_ALIKE", "The domain in From or Reply-To imitates the site's own.", 5.0, "hard"
)
CONTACT_LOOK_ALIKE = CHECK.code(
    "CONTACT_LOOK_ALIKE", "It imitates one that the site's users write to.", 5.0, "hard"
)
SIMILAR_DOMAIN = CHECK.code(
    "SIMILAR_DOMAIN", "It is the site's name under another ending, or with a word added.", 1.0
)

_LURES = frozenset(
    """account accounts admin billing finance helpdesk hr invoice invoices it login pay payment
    payments payroll portal secure security signin support verify corp gmbh inc llc ltd""".split()
)
# A shorter name is too likely to be someone else's as well.
_DISTINCT = 6
_REPLY_ADDRESSES, _SHOWN = 3, 80


@CHECK.at(Phase.BODY)
def find_look_alike(context: Context) -> None:
    if context.envelope.login:
        return
    site, head = context.policy[SiteSettings], context.head
    own = site.own_domains(context.envelope.recipients)
    addresses = [("From", head.author)]
    if field := head.first(b"reply-to"):
        addresses += [("Reply-To", each) for each in split_mailboxes(field)[1][:_REPLY_ADDRESSES]]
    found = []
    for role, address in addresses:
        if address not in site.addresses and (finding := _judge(address, own, site, context)):
            found.append((finding[0], f"{domain_of(address)[-_SHOWN:]!r} in {role} {finding[1]}"))
    if found:
        context.add(*max(found, key=lambda each: context.policy.points_for(each[0])))


def _judge(
    address: str, own: frozenset[str], site: SiteSettings, context: Context
) -> tuple[Code, str] | None:
    domain, contacts = domain_of(address), context.feedback.contacts
    if not domain or (owner := organisation(domain)) in own:
        return None
    finding = _likeness(domain, own, bool(site.domains))
    if not finding and contacts and resembles_known_domain(contacts, owner):
        finding = CONTACT_LOOK_ALIKE, "imitates a domain that our users write to"
    if not finding or is_well_known(domain) or is_free_mail(owner):
        return None
    is_known = is_known_domain(contacts, owner) or was_written_to(contacts, address)
    # One answer to a fraud must not clear a domain that no honest owner would choose.
    return None if is_known and not _is_disguised(owner, own) else finding


@lru_cache(maxsize=4096)
def _likeness(domain: str, own: frozenset[str], is_all_listed: bool) -> tuple[Code, str] | None:
    label, _, ending = organisation(domain).partition(".")
    word, tried, similar = plain_label(label), probes(label), None
    for ours in sorted(own):
        our_label, _, our_ending = ours.partition(".")
        our_word = plain_label(our_label)
        is_same_name = label.replace("-", "") == our_label.replace("-", "")
        if is_same_name and ending != our_ending:
            if len(our_word) < _DISTINCT or our_word == "example":  # which is nobody's name
                continue
            imitates = is_all_listed or MISTAKEN_ENDINGS.get(ending) == our_ending
        elif not tried.isdisjoint(marks(our_label)):
            imitates = ending == our_ending or shape(word) == shape(our_word) or len(word) > 8
        elif len(our_word) >= _DISTINCT and our_word in word:
            added = word.replace(our_word, "", 1)
            imitates = added in _LURES or added == our_ending.replace(".", "")
            if not imitates and our_label not in label.split("-"):
                continue
        elif domain.startswith(f"{ours}."):
            imitates = True
        else:
            continue
        if imitates:
            return OWN_LOOK_ALIKE, f"imitates our own {ours}"
        similar = SIMILAR_DOMAIN, f"is much like our own {ours}"
    return similar


def _is_disguised(owner: str, own: frozenset[str]) -> bool:
    label = owner.partition(".")[0]
    for ours in (each.partition(".")[0] for each in own):
        is_respelt = label.replace("-", "") != ours.replace("-", "")
        if is_respelt and shape(plain_label(label)) == shape(plain_label(ours)):
            return True
    return False
