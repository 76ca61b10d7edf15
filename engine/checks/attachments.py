"""Dangerous files, attached or inside other files.

Honest senders hardly ever mail a program, a disk image or a sign-in page. The other kinds do occur
in good mail, and so only add to a suspicion. docs/attachments.md says how each is known.
"""

from postsift.engine.checks.check import Check, Phase
from postsift.engine.context import Context
from postsift.engine.mail.attachments.found import Danger
from postsift.engine.reasons import Code

CHECK = Check("attachments")
EXECUTABLE = CHECK.code(
    "EXECUTABLE", "A file is a program, by its name, type or first bytes.", 5.0, "inexcusable"
)
DISK_IMAGE = CHECK.code(
    "DISK_IMAGE", "A file is a disk image, which can carry programs.", 5.0, "inexcusable"
)
SIGN_IN_PAGE = CHECK.code("SIGN_IN_PAGE", "An attached web page asks for a password.", 5.0, "hard")
PAGE_SCRIPT = CHECK.code("PAGE_SCRIPT", "An attached web page or SVG runs a script.", 2.5)
MACROS = CHECK.code("MACROS", "An attached document has macros.", 3.0)
ENCRYPTED_ARCHIVE = CHECK.code("ENCRYPTED_ARCHIVE", "An archive needs a password.", 2.5)
ATTACHMENT_BOMB = CHECK.code(
    "ATTACHMENT_BOMB", "A file costs far more to open than its size suggests.", 3.0
)

_CODES: dict[Danger, Code] = {
    "program": EXECUTABLE,
    "disk-image": DISK_IMAGE,
    "sign-in": SIGN_IN_PAGE,
    "script": PAGE_SCRIPT,
    "macros": MACROS,
    "encrypted": ENCRYPTED_ARCHIVE,
    "bomb": ATTACHMENT_BOMB,
}


@CHECK.at(Phase.BODY)
def report_hazards(context: Context) -> None:
    reported = set()
    for danger, name, why in context.message.hazards:
        if danger not in reported:
            reported.add(danger)
            file = f"the attachment {name[-80:]!r}" if name else "an attachment without a name"
            context.add(_CODES[danger], f"{file} {why}")
