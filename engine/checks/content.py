"""What the message says, judged by the SVM, and by the attention-LSTM where that is unsure."""

from postsift.engine.checks.check import Check, Needs, Phase
from postsift.engine.content.views import other_features
from postsift.engine.context import Context

CHECK = Check("content", needs=Needs.TEXT, is_essential=True, quotes_mail=False)
CONTENT = CHECK.code("CONTENT", "The model's points for the text and the build of the message.")


@CHECK.at(Phase.BODY)
def score_content(context: Context) -> None:
    views = [context.features, *other_features(context.message, context.extract)]
    scores = [context.model.score(view) for view in views]
    points, escalated = spammiest = max(scores)
    what = "the content" if spammiest is scores[0] else "a text that only some clients show"
    judges = "the SVM and the attention-LSTM" if escalated else "the SVM"
    context.add(CONTENT, f"{what}, judged by {judges}", points)
    context.stage = "lstm" if escalated else "svm"
