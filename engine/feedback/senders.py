"""What a correction says about its sender's next mail, and about the mail that it forged."""

import re
from collections.abc import Collection, Iterable

from postsift.engine.feedback.feedback import Feedback
from postsift.engine.feedback.index import NEAR_DUPLICATE, Overlap, sketch_in
from postsift.engine.feedback.lesson import Correction, Lesson, Sketch
from postsift.engine.feedback.reputation import party_of
from postsift.engine.feedback.resemblance import Resemblance
from postsift.engine.mail.hosts import kind_of

_ADDRESS = re.compile(r"[@/]|\w\.\w")
_SHORTEST_NAME = 4


def word_on_sender(
    feedback: Feedback, lesson: Lesson, user_names: Collection[str], is_own_domain: bool
) -> Correction | None:
    """The recipient's latest word on this sender, or else the admin's if that is a rescue."""
    if not lesson.author:
        return None
    words = feedback.of_sender({"", *user_names}, lesson.author)
    about = (w for w in words if not w.is_spam or _is_by_junked_sender(lesson, w, is_own_domain))
    word = max(about, key=lambda each: (bool(each.user), each.time), default=None)
    if word and word.is_spam:
        return word if word.user else None
    # Without proof a rescue clears nothing, but it still ends an earlier Junk move.
    return word if lesson.provenance.proof == "proven" else None


def altered_copies(overlaps: Iterable[Overlap], lesson: Lesson) -> list[Resemblance]:
    """Rescued mail with this text but not this link or file: what a stolen account sends."""
    return [
        Resemblance(each, 1.0, True)
        for each, share in overlaps
        if share >= NEAR_DUPLICATE and not each.is_spam
        if any(kind_of(new) != "popular" for new in set(lesson.reach) - set(sketch_in(each).reach))
    ]


def is_forgery_of(lesson: Lesson, spam: Correction, is_vouched_for: bool) -> bool:
    """Whether this message is the real thing, of which the corrected spam was a copy."""
    if lesson.provenance.proof != "proven":
        return False
    copy = sketch_in(spam)
    if party_of(copy.author) == party_of(lesson.author):
        return not _may_be_by_same_hand(copy, lesson)
    is_imitated = is_vouched_for or _goes_by_own_name(lesson, copy)
    return is_imitated and not _leads_to_same_places(copy, lesson)


def _goes_by_own_name(lesson: Lesson, copy: Sketch) -> bool:
    """Whether the text is about the domain that proves it. A campaign's fresh domains are not."""
    label, other = (party_of(each.author).partition(".")[0] for each in (lesson, copy))
    extract = lesson.extract
    words = f"{extract.author_name} {extract.subject} {extract.text}".lower().split()
    # Addresses do not count, since any sender can put his own into a stolen text.
    letters = "".join([word.strip(".,:!") for word in words if not _ADDRESS.search(word)])
    return len(label) >= _SHORTEST_NAME and label != other and label.replace("-", "") in letters


def _is_by_junked_sender(lesson: Lesson, correction: Correction, is_own_domain: bool) -> bool:
    sketch, found = sketch_in(correction), lesson.provenance
    if sketch.provenance.proof == "proven":
        return True
    if found.proof == "proven":
        return _may_be_by_same_hand(sketch, lesson) and _leads_to_same_places(sketch, lesson)
    # Where nothing is proven, the network tells a sender from his forger, or else the links do.
    if sketch.provenance.network and found.network:
        return sketch.provenance.network == found.network
    return not is_own_domain and (_leads_away(lesson) or not _leads_away(sketch))


def _leads_away(message: Lesson | Sketch) -> bool:
    """To a domain that is neither the sender's nor popular."""
    own = party_of(message.author)
    return any(each != own and kind_of(each) != "popular" for each in message.reach)


def _may_be_by_same_hand(spam: Sketch, proven: Lesson) -> bool:
    proof = spam.provenance.proof
    return proof == "proven" or (proof == "unknown" and set(spam.reach) <= set(proven.reach))


def _leads_to_same_places(spam: Sketch, lesson: Lesson) -> bool:
    return bool(spam.reach) and set(spam.reach) <= set(lesson.reach)
