"""What corrections and ordinary mail say of a sender, a link's domain and a network.

An address or a domain has a name only when it is proven, so a forger can neither borrow nor spoil
it. Hosts that many share have none: free mail, well-known domains, and whatever the site's
ordinary mail shows as often as its spam.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from postsift.engine.feedback.index import sketch_in
from postsift.engine.feedback.lesson import TRAP, Correction, Lesson, Sketch
from postsift.engine.feedback.resemblance import Quorum
from postsift.engine.mail.addresses import domain_of, organisation
from postsift.engine.mail.hosts import is_free_mail, is_well_known, kind_of
from postsift.engine.networks import is_public, parse_network

Kind = Literal["address", "domain", "link", "network", "forged"]
# Among more domains than these, there is no telling which one the spam was for.
_FEW_LINKS = 3


class Subject(NamedTuple):
    kind: Kind
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


# How often each subject was called spam (True) and ham.
Votes = Counter[tuple[Subject, bool]]


def party_of(author: str) -> str:
    """Who answers for an address: its registered domain, or at a free-mail host itself."""
    domain = domain_of(author)
    return author if is_free_mail(domain) else organisation(domain)


def subjects_of(message: Lesson | Sketch) -> list[Subject]:
    domain, network = domain_of(message.author), message.provenance.network
    owner, is_proven = organisation(domain), message.provenance.proof == "proven"
    is_shared = is_proven and (is_free_mail(domain) or is_well_known(domain))
    subjects = [Subject("address", message.author)] * is_proven
    subjects += [Subject("domain", owner)] * (is_proven and not is_shared)
    # A forger links to the domain that he forges, so that link says nothing.
    subjects += [
        Subject("link", each)
        for each in message.reach
        if not each.startswith(".") and each != owner and _can_be_a_spammers(each)
    ]
    if network and not is_shared and is_public(parse_network(network)):
        subjects.append(Subject("network", network))
    return subjects


def tally(corrections: Iterable[Correction], quorum: Quorum | None = None) -> Votes:
    """With a `quorum`, what users say of a subject counts only once enough of them say it."""
    cast: dict[tuple[Subject, bool], list[Correction]] = defaultdict(list)
    for each in corrections:
        for subject in _judged_by(each):
            cast[subject, bool(each.is_spam)].append(each)
    votes: Votes = Counter()
    for vote, voters in cast.items():
        users = [each for each in voters if each.user]
        is_heard = not quorum or len(set(map(quorum.person, users))) >= quorum.people
        votes[vote] = len(voters) - (0 if is_heard else len(users))
    return +votes


def reputations(counts: Votes, ordinary: Iterable[Lesson]) -> dict[str, float]:
    usual = Counter(subject for lesson in ordinary for subject in subjects_of(lesson))
    found = {}
    for subject in {subject for subject, _ in counts}:
        spam, ham = counts[subject, True], counts[subject, False]
        is_proven = subject.kind in ("address", "domain")
        if spam > ham:
            # Any large mail host has a bad customer.
            excused = 0 if is_proven else usual[subject] + (subject.kind == "network")
            share = max(spam - ham - excused, 0) / (spam + ham + usual[subject] + 1)
        else:
            # Anyone can link to a good domain, or rent a machine in a good network.
            share = (spam - ham) / (spam + ham + 1) * is_proven
        if share:
            found[str(subject)] = share
    return found


def forged_parties(spam: Iterable[tuple[Correction, Lesson]]) -> set[str]:
    """Those in whose name there is spam, and all of it unproven.

    Anyone can send a trap a copy of real mail, so there the domains that it links to count too.
    """
    proofs = defaultdict(set)
    for correction, lesson in spam:
        for domain in lesson.reach if correction.user == TRAP else ():
            if domain != party_of(lesson.author):
                proofs[domain].add("unproven")
        proofs[party_of(lesson.author)].add(lesson.provenance.proof)
    return {party for party, found in proofs.items() if found == {"unproven"}}


def _judged_by(correction: Correction) -> list[Subject]:
    sketch = sketch_in(correction)
    subjects = subjects_of(sketch)
    if correction.is_spam and sum(each.kind == "link" for each in subjects) > _FEW_LINKS:
        return [each for each in subjects if each.kind != "link"]
    return subjects


def _can_be_a_spammers(domain: str) -> bool:
    return kind_of(domain) not in ("popular", "shortener", "shared") and not is_free_mail(domain)
