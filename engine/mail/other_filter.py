"""What SpamAssassin, Amavis or rspamd wrote into a message before postsift saw it."""

import re
from typing import NamedTuple

from postsift.engine.mail.message import Head

_NUMBER = rb"(-?\d{1,6}(?:\.\d+)?)"
_YES_OR_NO = re.compile(rb"\s*(?:(yes|true)|no|false)\b", re.IGNORECASE)
# rspamd's X-Spamd-Result says True only for `reject`, so its action comes first.
_VERDICTS = {
    b"x-rspamd-action": re.compile(rb"\s*(?:(add.header|rewrite|reject|quar)|no.action|greylist)"),
    b"x-spam-status": _YES_OR_NO,
    b"x-spam-flag": _YES_OR_NO,
    b"x-spam": _YES_OR_NO,
    b"x-spamd-result": re.compile(rb"\s*\w+: (?:(True)|False)"),
}
_SCORES = {
    b"x-spamd-result": re.compile(rb"\[" + _NUMBER),
    b"x-spam-status": re.compile(rb"\b(?:score|hits)=" + _NUMBER),
    b"x-rspamd-score": re.compile(_NUMBER),
    b"x-spam-score": re.compile(_NUMBER),
}


class OtherVerdict(NamedTuple):
    is_spam: bool
    score: float | None


def other_verdict(head: Head) -> OtherVerdict | None:
    """None for a message without marks. A sender can forge them, so they are only ever shown."""
    if b"version=postsift-" in head.first(b"x-spam-status"):
        return None
    said = (pattern.match(head.first(name)) for name, pattern in _VERDICTS.items())
    if not (verdict := next(filter(None, said), None)):
        return None
    scores = (pattern.search(head.first(name)) for name, pattern in _SCORES.items())
    return OtherVerdict(bool(verdict[1]), next((float(s[1]) for s in scores if s), None))
