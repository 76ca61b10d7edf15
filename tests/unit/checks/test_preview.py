"""Hard evidence, rules and names in a preview on the history."""

from pathlib import Path

import pytest

from postsift.engine.feedback.feedback import NO_FEEDBACK
from postsift.engine.policy.load import parse_policy
from postsift.engine.scan import scan
from postsift.engine.site.preview import action_under
from postsift.engine.store.recording import entry_of
from postsift.engine.verdict import Envelope
from tests.rigs.common import NO_DNS
from tests.rigs.fraud import INBOX, fixed_model, letter

AUTHOR = "Alex Example <pat@partner.example>"
ALLOW = '[origin]\nallow_unverified = ["partner.example"]\n'
PEOPLE = '[site.people]\n"Alex Example" = []\n'
RULE = "[[rules]]\nname = 'MINE'\npoints = 6\n"
FOR_ALLOWED = RULE + "subject = 'notes'\nalso_allowed = true\n"


@pytest.mark.parametrize(
    ("file", "old", "new", "with_text", "without"),
    [
        ("a.exe", "", "", "tag", "tag"),
        ("a.exe", "", "[points]\nexecutable = 0\n", "accept", "accept"),
        ("a.exe", "", ALLOW, "tag", "tag"),
        ("a.exe", ALLOW, ALLOW, "tag", "tag"),
        (None, "", PEOPLE, "tag", None),
        (None, PEOPLE, PEOPLE, "tag", "tag"),
        (None, "", RULE + "spf = 'none'\n", None, None),
        (None, RULE + "spf = 'none'\n", RULE + "spf = 'none'\n", "tag", "tag"),
        (None, ALLOW, ALLOW + FOR_ALLOWED, "tag", None),
        (None, ALLOW + FOR_ALLOWED, ALLOW + FOR_ALLOWED, "tag", "tag"),
        (None, ALLOW + FOR_ALLOWED, "", "accept", None),
    ],
)
def test_a_preview_is_right_or_says_that_it_cannot_tell(file, old, new, with_text, without):
    envelope, model = Envelope(sender="a@b.example", recipients=(INBOX,)), fixed_model()
    old, new = (parse_policy(text + NO_DNS, Path("p.toml")) for text in (old, new))
    verdict = scan(envelope, letter(AUTHOR, file=file), old, model, reads_all=True)
    entry = entry_of(envelope, verdict, "Q1", old)
    assert action_under(new, entry, old, model, NO_FEEDBACK) == with_text
    assert action_under(new, entry._replace(text=None), old, model, NO_FEEDBACK) == without
