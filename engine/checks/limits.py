"""Reads the body, and refuses a message that is past a limit.

Such a message cannot be judged whole, and honest mail is nowhere near one. Inherited marks have a
limit because an MTA removes each at a cost that grows with the size of the header block.
"""

from postsift.engine.checks.authentication import AuthenticationSettings
from postsift.engine.checks.check import Check, Phase
from postsift.engine.context import Context, Recollection, Ruling
from postsift.engine.mail.limits import LimitError
from postsift.engine.origin.inherited import MOST_INHERITED, inherited_marks
from postsift.engine.verdict import Reply

CHECK = Check("limits", is_essential=True, quotes_mail=False)
LIMIT = CHECK.code("LIMIT", "It is past a [limit](reading.md#limits), and `on_limit` applies.")


@CHECK.at(Phase.BODY)
def read_within_limits(context: Context) -> None:
    own_id = context.policy[AuthenticationSettings].header_id
    if len(inherited_marks(context.head.by_name, own_id)) > MOST_INHERITED:
        _refuse(context, f"message has more than {MOST_INHERITED} X-Spam header fields")
        return
    # Stays so if reading fails, since every later check would fail with it.
    context.is_settled = True
    try:
        context.extract  # noqa: B018
    except LimitError as error:
        _refuse(context, str(error))
    else:
        context.is_settled = False


@CHECK.recalls
def refuse_again(context: Context, recollection: Recollection) -> None:
    for reason in CHECK.own(recollection.reasons):
        _refuse(context, reason.text)


def _refuse(context: Context, text: str) -> None:
    context.add(LIMIT, text)
    context.ruling = Ruling(context.policy.actions.on_limit, "limit", Reply("554", "5.6.0", text))
    context.is_settled = True
