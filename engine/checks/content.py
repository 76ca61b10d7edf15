"""What the message says, judged by the SVM, and by the attention-LSTM where that is unsure.

The weak signs that earlier checks found are weighed together with it: good text outweighs a few of
them. But anyone can paste good text in, so text and signs together never earn a whole point of
credit, and rules and hard evidence always count in full.
"""

from postsift.engine.checks import authentication, disguise, links, sender
from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.content.model import bounded
from postsift.engine.content.views import other_features
from postsift.engine.context import Context
from postsift.engine.reasons import CODES, Reason

CHECK = Check("content", needs=Needs.TEXT, is_essential=True, quotes_mail=False)
CONTENT = CHECK.code(
    "CONTENT", "The model's points for the text and the build of the message. Always above -1."
)
OUTWEIGHED = CHECK.code(
    "OUTWEIGHED", "Takes back points of [weak signs](signs.md), which good mail shows too."
)
CREDIT_LIMIT = CHECK.code(
    "CREDIT_LIMIT", "Takes back credit, since text and sender together earn less than 1 point."
)
_OF_SENDER_AND_LINKS = frozenset(
    code.name for code in CODES.values() if code.source in (sender.CHECK.name, links.CHECK.name)
)
SIGNS = _OF_SENDER_AND_LINKS | {disguise.DISGUISE.name, authentication.ALIGNED.name}
_ROUNDING = 1e-9


def signs_of(context: Context) -> list[Reason]:
    return [reason for reason in context.reasons if reason.code in SIGNS]


@CHECK.at(Phase.BODY)
def score_content(context: Context) -> None:
    found = signs_of(context)
    given = sum(reason.points for reason in found)
    usual = sum(reason.points for reason in found if reason.code in _OF_SENDER_AND_LINKS)
    signs = given - min(max(usual, 0.0), context.model.calibration.usual_signs)
    views = [context.features, *other_features(context.message, context.extract)]
    scores = [context.model.score(view, signs) for view in views]
    score = context.content = max(scores)
    what = "the content" if score is scores[0] else "a text that only some clients show"
    judges = "the SVM and the attention-LSTM" if score.escalated else "the SVM"
    alone = bounded(score.points)
    context.reasons.insert(0, CONTENT.because(f"{what}, judged by {judges}", alone))
    context.stage = "lstm" if score.escalated else "svm"
    context.unbounded = score.points + signs
    rest = bounded(context.unbounded) - alone - given
    if rest < -_ROUNDING:
        context.add(OUTWEIGHED, "beside this text, the weak signs count for less", rest)
    elif rest > _ROUNDING:
        context.add(CREDIT_LIMIT, "good text and a good sender earn less than 1 point", rest)
