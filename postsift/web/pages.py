"""The operations as pages. A page shows what one tells, and its forms call those that change."""

from collections.abc import Callable
from functools import partial
from typing import Any

from flask import Blueprint, abort, flash, g, render_template, request
from flask.typing import ResponseReturnValue

from postsift.engine.errors import PostsiftError, StoreError
from postsift.engine.settings.web import WebSettings
from postsift.engine.site.deeds import Done
from postsift.web import preview
from postsift.web.gate import back_to
from postsift.web.operation import OPERATIONS, Asked
from postsift.web.operations import (
    accounts,
    audit,
    learning,
    lists,
    mailbox,
    messages,
    overview,
    quarantine,
)
from postsift.web.reference import openapi

# A notice travels in the cookie, which holds 4 KB.
_NOTICE_CHARS, _WARNINGS = 350, 2
_SHOWN: dict[str, Callable[..., Any]] = {
    "/": overview.overview,
    "/doctor": overview.doctor,
    "/messages": messages.history,
    "/messages/<path:id>": messages.message,
    "/lists": lists.lists,
    "/thresholds": lists.thresholds,
    "/learning": learning.corrections,
    "/audit": audit.audit,
    "/quarantine": quarantine.quarantine,
    "/quarantine/<id>": quarantine.held_message,
    "/quarantine/<id>/preview": quarantine.preview,
    "/accounts": accounts.accounts,
    "/my/<token>": mailbox.my_mail,
    "/my/<token>/held/<id>": mailbox.my_message,
    "/my/<token>/held/<id>/preview": mailbox.my_preview,
}
_DEEDS = {each.name: each for each in OPERATIONS.values() if each.answer is Done}
pages = Blueprint("pages", __name__)


def _show(function: Callable[..., Any], token: str = "", **in_path: str) -> ResponseReturnValue:
    """The gate has checked the `token`."""
    operation = OPERATIONS[function]
    asked = operation.asked(in_path, is_strict=False)
    if isinstance(found := operation(asked), preview.Preview):
        page = render_template("preview.html", html=found.html)
        return page, {"Content-Security-Policy": preview.POLICY}
    return render_template(f"{operation.name}.html", asked=asked, found=found)


for path, function in _SHOWN.items():
    pages.add_url_rule(path, function.__name__, partial(_show, function))


@pages.url_defaults
def keep_token(endpoint: str, values: dict[str, Any]) -> None:
    """Every address on a mailbox user's pages carries their link's token."""
    if "visit" in g and g.visit.actor.mailbox:
        values.setdefault("token", request.path.split("/")[2])


@pages.app_template_global()
def models() -> learning.Models:
    return learning.models(g.visit, Asked())


@pages.route("/try", methods=["GET", "POST"])
def trial() -> ResponseReturnValue:
    if request.method != "POST":
        return render_template("trial.html", found=None, error=None)
    operation = OPERATIONS[messages.trial]
    try:
        return render_template(
            "trial.html", found=operation(operation.asked({}, is_strict=False)), error=None
        )
    except PostsiftError as error:
        return render_template("trial.html", found=None, error=error), 400


@pages.get("/reference")
def reference() -> str:
    url = g.visit.site.policy[WebSettings].url or request.url_root
    return render_template("reference.html", api=openapi(), url=url)


@pages.post("/do/<name>")
@pages.post("/my/<token>/do/<name>", endpoint="my_do")
def do(name: str, token: str = "") -> ResponseReturnValue:
    """Goes back to the form's page, which then says what was done and offers to undo it."""
    operation = _DEEDS.get(name)
    if not operation or operation.is_for_mailbox != bool(g.visit.actor.mailbox):
        abort(404)
    try:
        done, kind = operation(operation.asked({}, is_strict=False)), "done"
    except StoreError:  # its text is for admins alone
        raise
    except PostsiftError as error:
        done, kind = Done(str(error)), "failed"
    texts = [text[:_NOTICE_CHARS] for text in (done.text, *done.warnings[:_WARNINGS])]
    flash("\n".join([done.undo or "", *(" ".join(text.split()) for text in texts)]), kind)
    return back_to(request.form.get("back", ""), f"/my/{token}" if token else "/")
