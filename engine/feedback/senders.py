"""What a correction says about its sender's next mail, and about the mail that it forged."""

from collections.abc import Collection, Iterable

from postsift.engine.feedback.feedback import Feedback
from postsift.engine.feedback.index import NEAR_DUPLICATE, Overlap, sketch_in
from postsift.engine.feedback.lesson import Correction, Lesson, Sketch
from postsift.engine.feedback.reputation import party_of
from postsift.engine.feedback.resemblance import Resemblance
from postsift.engine.mail.hosts import kind_of


def word_on_sender(
    feedback: Feedback, lesson: Lesson, user_names: Collection[str]
) -> Correction | None:
    """The recipient's latest word on this sender, or else the admin's if that is a rescue."""
    if not lesson.author:
        return None
    words = feedback.of_sender({"", *user_names}, lesson.author)
    about = (each for each in words if _is_about_sender_of(lesson, each))
    word = max(about, key=lambda each: (bool(each.user), each.time), default=None)
    return word if word and (word.user or not word.is_spam) else None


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
    return is_vouched_for and not _leads_to_same_places(copy, lesson)


def _is_about_sender_of(lesson: Lesson, correction: Correction) -> bool:
    sketch, found = sketch_in(correction), lesson.provenance
    if not correction.is_spam:
        return found.proof == "proven"
    if sketch.provenance.proof == "proven":
        return True
    if found.proof == "proven":
        return _may_be_by_same_hand(sketch, lesson) and _leads_to_same_places(sketch, lesson)
    # Where nothing is proven, only the network tells a sender from his forger.
    networks = sketch.provenance.network, found.network
    return not all(networks) or networks[0] == networks[1]


def _may_be_by_same_hand(spam: Sketch, proven: Lesson) -> bool:
    proof = spam.provenance.proof
    return proof == "proven" or (proof == "unknown" and set(spam.reach) <= set(proven.reach))


def _leads_to_same_places(spam: Sketch, lesson: Lesson) -> bool:
    return bool(spam.reach) and set(spam.reach) <= set(lesson.reach)
