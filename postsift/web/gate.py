"""Who is asking. No request gets past here without a session, a token or a digest's link."""

import hmac
import secrets

from flask import (
    Blueprint,
    abort,
    current_app,
    g,
    redirect,
    render_template,
    request,
    session,
    url_for,
)
from flask.typing import ResponseReturnValue

from postsift.engine.site.access import TooManyAttempts, WrongPassword
from postsift.engine.store.audit import Actor
from postsift.web.console import Console
from postsift.web.operation import Visit

_OPEN = ("static", "gate.login")
_LOGIN_BYTES = 10_000
_DEAD_LINK = "This link has expired, or is incomplete. Each digest brings a new one."
gate = Blueprint("gate", __name__)


@gate.before_app_request
def admit() -> ResponseReturnValue | None:
    if request.endpoint in _OPEN:
        return None
    console = _console()
    if is_api():
        actor = _bearer() if request.authorization or request.method != "GET" else _signed_in()
        if not actor:
            abort(401, "Send a token from `postsift web token` as `Authorization: Bearer TOKEN`.")
    elif request.path.startswith("/my/"):
        actor = _link_holder(request.path.split("/")[2]) or abort(403, _DEAD_LINK)
    elif not (actor := _signed_in()):
        wanted = request.full_path.rstrip("?") if request.method == "GET" else "/"
        return redirect(url_for("gate.login", next=None if wanted == "/" else wanted), 303)
    g.visit = Visit(console.site, actor, console.doctor)
    # A browser does not send a token by itself, so only forms can be forged.
    if request.method == "POST" and not is_api():
        _require_own_form()
    return None


@gate.route("/login", methods=["GET", "POST"])
def login() -> ResponseReturnValue:
    request.max_content_length = _LOGIN_BYTES
    access = _console().site.access

    def page(error: Exception | None = None) -> str:
        return render_template("login.html", error=error, has_admins=bool(access.admins()))

    if request.method != "POST":
        return page()
    _require_own_form()
    try:
        secret = access.sign_in(request.form.get("name", ""), request.form["password"], _client())
    except WrongPassword as error:
        return page(error), 401
    except TooManyAttempts as error:
        return page(error), 429, {"Retry-After": str(error.retry_seconds)}
    session.clear()
    session["secret"] = secret
    return back_to(request.args.get("next", ""))


@gate.post("/logout")
def logout() -> ResponseReturnValue:
    g.visit.site.access.sign_out(session["secret"], g.visit.actor)
    session.clear()
    return redirect(url_for("gate.login"), 303)


@gate.app_template_global()
def csrf_token() -> str:
    token: str = session.setdefault("csrf", secrets.token_hex(16))
    return token


def is_api() -> bool:
    return request.path == "/api" or request.path.startswith("/api/")


def back_to(path: str, otherwise: str = "/") -> ResponseReturnValue:
    """Only ever to a page of the console, and without naming its host or port."""
    is_ours = path[:1] == "/" and path[1:2] != "/" and "\\" not in path and path.isprintable()
    return redirect(request.script_root + (path if is_ours else otherwise), 303)


def _require_own_form() -> None:
    is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    sent = request.form.get("csrf", "").encode()
    if is_foreign or not hmac.compare_digest(sent, csrf_token().encode()):
        abort(403, "This form has expired, or came from another site. Reload its page and retry.")


def _signed_in() -> Actor | None:
    name = "secret" in session and _console().site.access.holder("session", session["secret"])
    return Actor(name, _client()) if name else None


def _bearer() -> Actor | None:
    given = request.authorization
    if not (given and given.type == "bearer" and given.token):
        return None
    name = _console().site.access.holder("token", given.token)
    return Actor(f"token {name}", _client()) if name else _link_holder(given.token)


def _link_holder(token: str) -> Actor | None:
    """Their name is one that no admin can have."""
    address = _console().site.access.mailbox_of(token)
    return Actor(f"user {address}", _client(), address) if address else None


def _client() -> str:
    return request.remote_addr or ""


def _console() -> Console:
    console: Console = current_app.extensions["console"]
    return console
