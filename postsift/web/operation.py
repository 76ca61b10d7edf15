"""An operation is one thing that the console can tell or do.

Each is written once, as a function from typed parameters to a typed answer. The pages, the JSON API
and the API's reference are all made from these.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_type_hints

import msgspec
from flask import g, request

from postsift.engine.errors import PostsiftError
from postsift.engine.site import Site
from postsift.engine.site.deeds import Deeds
from postsift.engine.store.audit import Actor
from postsift.web.console import Doctor

Method = Literal["GET", "POST"]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Visit:
    site: Site
    actor: Actor
    doctor: Doctor

    @property
    def deeds(self) -> Deeds:
        return self.site.deeds_of(self.actor)


class Asked(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """An operation's parameters."""


@dataclass(frozen=True)
class Operation:
    method: Method
    # Below /api, as Flask writes it.
    path: str
    function: Callable[[Visit, Any], Any]
    parameters: type[Asked]
    answer: Any

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def about(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def is_for_mailbox(self) -> bool:
        return self.path.startswith("/my")

    def asked(self, in_path: Mapping[str, str], is_strict: bool = True) -> Asked:
        """From the query, and a form or a JSON body. Unless `is_strict`, it may hold more."""
        given = self._from_fields() | _json_body() | dict(in_path)
        if not is_strict:
            given = {k: v for k, v in given.items() if k in self.parameters.__struct_fields__}
        if "\\u0000" in msgspec.json.encode({**given, "message": ""}).decode():
            raise PostsiftError("a parameter holds a NUL character")
        try:
            return msgspec.convert(given, self.parameters, strict=False)
        except msgspec.ValidationError as error:
            raise PostsiftError(self._explained(error)) from None

    def __call__(self, asked: Asked) -> Any:
        return self.function(g.visit, asked)

    def _from_fields(self) -> dict[str, Any]:
        """A field that is left empty gets its default."""
        kinds = msgspec.inspect.type_info(self.parameters)
        assert isinstance(kinds, msgspec.inspect.StructType)
        lists = {each.name for each in kinds.fields if _is_list(each.type)}
        given: dict[str, Any] = {name: file.read() for name, file in request.files.items() if file}
        for name, values in request.values.lists():
            if filled := [each for each in values if each]:
                given[name] = filled if name in lists else filled[0]
        return given

    def _explained(self, error: msgspec.ValidationError) -> str:
        fault, _, place = str(error).partition(" - at `$.")
        if "unknown field" in fault:
            return f"{fault}; allowed: {', '.join(self.parameters.__struct_fields__) or 'none'}"
        if missing := fault.partition("missing required field ")[2]:
            return "choose a message first" if missing == "`ids`" else f"{missing} must be given"
        return f"{place.rstrip('`')}: {fault}" if place else fault


OPERATIONS: dict[Callable[..., Any], Operation] = {}


def operation(method: Method, path: str) -> Callable[[Function], Function]:
    """Those below /my are a mailbox user's, and all others an admin's."""

    def register(function: Function) -> Function:
        hints = get_type_hints(function)
        OPERATIONS[function] = Operation(method, path, function, hints["asked"], hints["return"])
        return function

    return register


def about(description: str, **limits: Any) -> msgspec.Meta:
    return msgspec.Meta(description=description, **limits)


def _json_body() -> dict[str, Any]:
    if not (request.is_json and request.content_length):
        return {}
    try:
        return msgspec.json.decode(request.get_data(), type=dict[str, Any])
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise PostsiftError(f"the body must be a JSON object: {error}") from None


def _is_list(kind: msgspec.inspect.Type) -> bool:
    bare = kind.type if isinstance(kind, msgspec.inspect.Metadata) else kind
    return isinstance(bare, msgspec.inspect.ListType)
