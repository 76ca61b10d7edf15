"""How templates write times, numbers and text from mail."""

import re
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from flask import Flask, request, url_for
from jinja2 import StrictUndefined
from markupsafe import Markup

from postsift import __version__
from postsift.engine.clock import parse_moment
from postsift.engine.reasons import CODES
from postsift.engine.site.deeds import messages
from postsift.engine.site.statistics import HIGHEST, LOWEST
from postsift.web.charts import stacked
from postsift.web.reference import type_in_words

# Controls, halves of pairs, and the marks that turn text around, as in photo\u202egpj.exe.
_MISLEADING = re.compile("[\0-\b\v\f\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_OUTCOMES = {
    "accept": "Accepted",
    "released": "Released",
    "tag": "Tagged",
    "quarantine": "Held",
    "tempfail": "Deferred",
    "reject": "Rejected",
    "discard": "Discarded",
}
_STATES = _OUTCOMES | {
    "held": "Held",
    "releasing": "On its way",
    "tagging": "On its way",
    "deleted": "Deleted",
    "changed": "Would change",
}
_STAGES = {"feedback": "a correction", "svm": "the SVM", "lstm": "the LSTM"}
# The seconds in which a release from a page can be undone.
_RELEASE_WAIT = 10
_LISTS = {"allow": "Allow", "allow_unverified": "Allow without proof", "block": "Block"}


def install(app: Flask) -> None:
    templates = app.jinja_env
    templates.undefined, templates.finalize = StrictUndefined, _harmless
    templates.trim_blocks = templates.lstrip_blocks = True
    templates.filters.update(
        compact=_compact,
        number="{:,}".format,
        messages=messages,
        sentence=_sentence,
        short_time=_short_time,
        local_input=_local_input,
        type_in_words=type_in_words,
    )
    templates.globals.update(
        OUTCOMES=_OUTCOMES,
        STATES=_STATES,
        STAGES=_STAGES,
        CODES=CODES,
        RELEASE_WAIT=_RELEASE_WAIT,
        LISTS=_LISTS,
        SCORES=(LOWEST, HIGHEST),
        version=__version__,
        stacked=stacked,
        here=_here,
        zip=zip,
    )


def _harmless(value: Any) -> Any:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return _MISLEADING.sub("\ufffd", value) if is_text else value


def _sentence(text: object) -> str:
    """Errors are written for the command line, where they follow `error:`."""
    first, space, rest = str(text).partition(" ")
    whole = (first.capitalize() if first.isalpha() and first.islower() else first) + space + rest
    return whole if whole.endswith((".", "?")) else whole + "."


def _compact(count: int) -> str:
    if count < 10_000:
        return f"{count:,}"
    return f"{count / 1e3:.0f}k" if count < 1e6 else f"{count / 1e6:.3g}M"


def _short_time(moment: datetime) -> str:
    return (
        f"{moment:%H:%M}" if moment.date() == datetime.now().date() else f"{moment:%b %-d, %H:%M}"
    )


def _local_input(text: str) -> str:
    return text and f"{datetime.fromtimestamp(parse_moment(text)):%Y-%m-%dT%H:%M}"


def _here(endpoint: str = "", **changed: Any) -> str:
    """This page's address, or another's, with some of the query changed. None takes a part out."""
    address = url_for(endpoint or request.endpoint or "", **request.view_args or {})
    # Not through url_for, to which some names would be instructions.
    query = {name: value for name, value in (request.args.to_dict() | changed).items() if value}
    return f"{address}?{urlencode(query)}" if query else address
