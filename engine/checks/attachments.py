"""Attachments that are programs. Honest senders hardly ever mail one."""

import re

from postsift.engine.checks.check import Check, Phase
from postsift.engine.context import Context

CHECK = Check("attachments")
EXECUTABLE = CHECK.code("EXECUTABLE", "An attachment's name or type is that of a program.", 5.0)

_PROGRAM_ENDINGS = frozenset(
    (
        "apk appx bat chm cmd com cpl exe hta jar js jse lnk msc msi msix pif ps1 reg scr vbe "
        "vbs wsf wsh xll"
    ).split()
)
_PROGRAM_TYPE = re.compile(
    r"application/(?:x-)?(?:msdownload|msdos-program|dosexec|executable|msi|ms-shortcut|hta|"
    r"vnd\.microsoft\.portable-executable)"
)


@CHECK.at(Phase.BODY)
def find_programs(context: Context) -> None:
    for name, media_type in context.message.attachments:
        # Windows drops trailing dots and spaces from a name.
        stem, dot, ending = name.lower().rstrip(". ").rpartition(".")
        is_program = dot and ending in _PROGRAM_ENDINGS and not (ending == "com" and "@" in stem)
        if is_program or _PROGRAM_TYPE.fullmatch(media_type):
            context.add(EXECUTABLE, f"the attachment {name[-80:]!r} ({media_type}) is a program")
            return
