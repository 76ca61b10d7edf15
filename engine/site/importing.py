"""Carrying another filter's lists, thresholds and rules into the policy file."""

from pathlib import Path
from typing import NamedTuple

from postsift.engine.errors import PostsiftError
from postsift.engine.importing import rspamd, spamassassin, writing
from postsift.engine.importing.plan import Plan, Remark
from postsift.engine.site import Site
from postsift.engine.site.lists import canonical_recipient

_READERS = {"spamassassin": spamassassin.read, "rspamd": rspamd.read}


class Imported(NamedTuple):
    written: writing.Written
    # Lines that now mean something else, and lines that were not carried.
    changed: list[Remark]
    left: list[Remark]


def carry_over(
    site: Site, kind: str, path: Path, recipient: str, trusts_senders: bool, is_real: bool
) -> Imported:
    if not site.policy_file:
        raise PostsiftError("there is no policy file to edit; name one with --policy")
    if path.name == "user_prefs" and not recipient:
        raise PostsiftError(
            f"{path} is one user's, and would now hold for all; name the user with --for ADDRESS"
        )
    plan = Plan(trusts_senders)
    _READERS[kind](path, plan)
    written = writing.write(plan, site.policy_file, canonical_recipient(recipient) or None, is_real)
    left = sorted(dict.fromkeys(plan.left), key=lambda remark: remark.line)
    unused = {remark.line for remark in left if recipient}
    changed = [remark for remark in dict.fromkeys(plan.changed) if remark.line not in unused]
    return Imported(written, changed, left)
