"""The Flask application: its parts, the headers of every answer, and what errors look like."""

import logging
import traceback

from flask import Flask, Response, g, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from postsift.engine.errors import NotFound, PostsiftError, StoreError
from postsift.engine.settings.web import WebSettings
from postsift.web import formats
from postsift.web.api import api, as_json
from postsift.web.console import Console
from postsift.web.gate import gate, is_api
from postsift.web.pages import pages
from postsift.web.reference import Failure

LARGEST_REQUEST = 40_000_000
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # The address of a mailbox user's page is their key.
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Robots-Tag": "noindex, nofollow",
    "Cache-Control": "no-store",
}
_TEXTS = {
    404: "There is no such page.",
    413: "That is too large to be sent here.",
}
log = logging.getLogger(__name__)


def create_app(console: Console) -> Flask:
    app, web = Flask("postsift.web"), console.site.policy[WebSettings]
    app.extensions["console"] = console
    app.config.update(
        SECRET_KEY=console.site.access.cookie_key(),
        SESSION_COOKIE_NAME="postsift",
        SESSION_COOKIE_PATH=web.path or "/",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=web.url.startswith("https:"),
        MAX_CONTENT_LENGTH=LARGEST_REQUEST,
        MAX_FORM_MEMORY_SIZE=LARGEST_REQUEST,
    )
    # Either would redirect by the Host header, which behind a proxy may lack the port.
    app.url_map.merge_slashes = app.url_map.strict_slashes = False
    formats.install(app)
    for part in (gate, pages, api):
        app.register_blueprint(part)
    app.after_request(_with_headers)
    app.register_error_handler(HTTPException, _refused)
    app.register_error_handler(PostsiftError, _failed)
    app.register_error_handler(Exception, _crashed)
    return app


def _with_headers(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _refused(error: HTTPException) -> ResponseReturnValue:
    status = error.code or 500
    return _error(status, _TEXTS.get(status) or error.description or error.name)


def _failed(error: PostsiftError) -> ResponseReturnValue:
    if not isinstance(error, StoreError):
        return _error(404 if isinstance(error, NotFound) else 400, str(error))
    log.error("%s %s: %s", request.method, request.endpoint, error)
    is_admin = "visit" in g and not g.visit.actor.mailbox
    return _error(503, f"the database does not answer{f': {error}' * is_admin}")


def _crashed(error: Exception) -> ResponseReturnValue:
    """Flask would log the path, which may hold a user's key."""
    log.error("%s %s: %s", request.method, request.endpoint, traceback.format_exc())
    return _error(500, "Something went wrong in the console. Its log has the details.")


def _error(status: int, text: str) -> ResponseReturnValue:
    if not is_api():
        return render_template("error.html", status=status, text=text), status
    response = as_json(Failure(text), status)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
