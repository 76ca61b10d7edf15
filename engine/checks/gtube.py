"""The GTUBE test string, with which an admin sees that spam is caught. Nothing else counts then."""

from postsift.engine.checks.check import Check, Phase
from postsift.engine.context import Context, Recollection

CHECK = Check("gtube", quotes_mail=False)
FOUND = CHECK.code("GTUBE", "It holds the GTUBE test string. The score is 1000.")
GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
_POINTS = 1000.0


@CHECK.at(Phase.BODY)
def find_test_string(context: Context) -> None:
    if GTUBE in context.message.text or GTUBE in context.message.hidden_text:
        _settle(context)


@CHECK.recalls
def settle_again(context: Context, recollection: Recollection) -> None:
    if CHECK.own(recollection.reasons):
        _settle(context)


def _settle(context: Context) -> None:
    context.add(FOUND, "the message holds the GTUBE test string", _POINTS)
    context.stage, context.is_settled = "rule", True
