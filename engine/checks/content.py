"""What the message says, judged by the SVM, and by the attention-LSTM where that is unsure."""

from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.context import Context

CHECK = Check("content", needs=Needs.TEXT, is_essential=True, quotes_mail=False)
CONTENT = CHECK.code("CONTENT", "The model's points for the text and the build of the message.")


@CHECK.at(Phase.BODY)
def score_content(context: Context) -> None:
    points, escalated = context.model.score(context.features)
    judges = "the SVM and the attention-LSTM" if escalated else "the SVM"
    context.add(CONTENT, f"the content, judged by {judges}", points)
    context.stage = "lstm" if escalated else "svm"
