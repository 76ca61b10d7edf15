"""Text that is dressed up to get past a filter. The model reads through it; the attempt counts."""

from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.context import Context

CHECK = Check("disguise", needs=Needs.TEXT, quotes_mail=False)
DISGUISE = CHECK.code(
    "DISGUISE",
    "Words are hidden, split by invisible characters, or spelt with look-alike letters.",
    1.5,
)
_PREFIX = "disguise:"


@CHECK.at(Phase.BODY)
def find_disguises(context: Context) -> None:
    if kinds := [s.removeprefix(_PREFIX) for s in context.extract.signals if s.startswith(_PREFIX)]:
        context.add(DISGUISE, f"the text is disguised: {', '.join(kinds)}")
