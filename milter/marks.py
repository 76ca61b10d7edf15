"""The changes to the header block that carry a verdict. No text from the mail goes into them."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from postsift import __version__
from postsift.engine.checks.authentication import AuthenticationSettings
from postsift.engine.mail.decode import header_text
from postsift.engine.origin.inherited import (
    MOST_INHERITED,
    PASS_HEADER,
    RESULTS_HEADER,
    SPAM_HEADERS,
    inherited_marks,
)
from postsift.engine.settings.policy import Policy
from postsift.engine.verdict import Verdict

# The fields that `header_edits` must be shown.
WATCHED = (*SPAM_HEADERS, RESULTS_HEADER, PASS_HEADER, b"subject")
_MOST_STARS = 50
_MOST_TESTS = 40
_LINE_OF_TESTS = re.compile(r".{1,60}\Z|.{1,59},|[^,]+,?")


class HeaderEdits(NamedTuple):
    """What to do to a header block, in this order. Folds are LF and a tab."""

    # A name in lower case, and a number from 1 among the fields of that name. The last comes
    # first: Postfix renumbers after each removal, and Sendmail does not.
    removed: Sequence[tuple[bytes, int]] = ()
    # The new value of the first Subject.
    subject: str | None = None
    at_end: Sequence[tuple[str, str]] = ()
    on_top: Sequence[tuple[str, str]] = ()


def header_edits(
    fields: Mapping[bytes, Sequence[bytes]], verdict: Verdict, policy: Policy
) -> HeaderEdits:
    if not verdict.marks_message:
        return HeaderEdits()
    inherited = inherited_marks(fields, policy[AuthenticationSettings].header_id)
    subject, at_end = None, _spam_headers(verdict)
    on_top = [("Authentication-Results", verdict.authentication)] if verdict.authentication else []
    if len(inherited) > MOST_INHERITED:  # some stay, so ours must be the first that a reader meets
        at_end, on_top = [], at_end + on_top
    if verdict.is_spam and (prefix := policy.actions.subject_prefix.strip()):
        if b"subject" in fields:
            subject = _prefixed_subject(fields[b"subject"][0], prefix)
        else:
            at_end.insert(0, ("Subject", prefix))
    return HeaderEdits(inherited[:MOST_INHERITED][::-1], subject, at_end, on_top)


def rounded(score: float) -> float:
    """Down, so that 4.96 does not read as having reached 5.0."""
    return math.floor(score * 10) / 10


def _spam_headers(verdict: Verdict) -> list[tuple[str, str]]:
    """In SpamAssassin's formats."""
    score = rounded(verdict.score)
    # SHARED_COPY would tell a recipient that there are others.
    tests = ",".join([r.code for r in verdict.reasons[:_MOST_TESTS] if r.code != "SHARED_COPY"])
    if len(tests) > 60:
        tests = "\n\t".join(_LINE_OF_TESTS.findall(tests))
    status = (
        f"{'Yes' if verdict.is_spam else 'No'}, score={score:.1f} required={verdict.required:.1f}"
        f"\n\ttests={tests}\n\tautolearn=no version=postsift-{__version__}"
    )
    stars = "*" * min(int(verdict.score), _MOST_STARS)
    flag = [("X-Spam-Flag", "YES")] if verdict.is_spam else []
    return [*flag, ("X-Spam-Status", status), ("X-Spam-Level", stars)]


def _prefixed_subject(subject: bytes, prefix: str) -> str | None:
    """None leaves the subject alone: it has the prefix, or pymilter cannot write it back."""
    if header_text(subject).startswith(prefix):
        return None
    try:
        return f"{prefix} {subject.lstrip().decode()}".rstrip(" ")
    except UnicodeDecodeError:
        return None
