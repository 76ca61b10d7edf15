"""The operations as JSON under /api/."""

from functools import partial
from typing import Any

import msgspec
from flask import Blueprint, Response, abort, g

from postsift.web import operations  # noqa: F401  (it registers them)
from postsift.web.operation import OPERATIONS, Operation
from postsift.web.reference import openapi
from postsift.web.spreadsheet import Table, as_csv

api = Blueprint("api", __name__, url_prefix="/api")


def as_json(answer: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(answer) + b"\n", status, mimetype="application/json")


@api.get("/")
@api.get("/openapi.json")
def reference() -> Response:
    return as_json(openapi())


def _answer(operation: Operation, **in_path: str) -> Response:
    if operation.is_for_mailbox != bool(g.visit.actor.mailbox):
        abort(403, "A digest's link opens what is below /api/my, and a token all the rest.")
    answer = operation(operation.asked(in_path))
    if not isinstance(answer, Table):
        return as_json(answer)
    headers = {"Content-Disposition": f'attachment; filename="{answer.file_name}"'}
    return Response(as_csv(answer), mimetype="text/csv", headers=headers)


for each in OPERATIONS.values():
    api.add_url_rule(each.path, each.name, partial(_answer, each), methods=[each.method])
