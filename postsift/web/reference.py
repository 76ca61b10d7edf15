"""The API's reference, as OpenAPI, made from the operations' own types."""

import re
from typing import Any

import msgspec
from flask import request

from postsift import __version__
from postsift.web.operation import OPERATIONS, Operation
from postsift.web.spreadsheet import Table

Schema = dict[str, Any]
_IN_PATH = re.compile(r"<(?:\w+:)?(\w+)>")


class Failure(msgspec.Struct):
    error: str


def openapi() -> Schema:
    operations = OPERATIONS.values()
    kinds = {Failure, *(kind for each in operations for kind in (each.parameters, each.answer))}
    ordered = sorted(kinds - {Table}, key=repr)
    references, schemas = msgspec.json.schema_components(
        ordered, ref_template="#/components/schemas/{name}"
    )
    reference_to = dict(zip(ordered, references, strict=True))
    return {
        "openapi": "3.1.0",
        "info": {"title": "postsift", "version": __version__},
        "servers": [{"url": request.script_root or "/"}],
        "security": [{"token": []}],
        "paths": {
            "/api" + _IN_PATH.sub(r"{\1}", each.path): {
                each.method.lower(): _described(each, reference_to, schemas)
            }
            for each in operations
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def type_in_words(schema: Schema) -> str:
    if "$ref" in schema:
        return str(schema["$ref"]).rpartition("/")[2]
    if "anyOf" in schema:
        return " or ".join(map(type_in_words, schema["anyOf"]))
    if "enum" in schema:
        return " | ".join(schema["enum"])
    if schema.get("type") == "array":
        return f"list of {type_in_words(schema['items'])}"
    if values := schema.get("additionalProperties"):
        return f"map to {type_in_words(values)}"
    return str(schema.get("format") or schema.get("contentEncoding") or schema["type"])


def _described(operation: Operation, reference_to: dict[Any, Schema], schemas: Schema) -> Schema:
    def in_json(kind: Any) -> Schema:
        return {"application/json": {"schema": reference_to[kind]}}

    answer = {"text/csv": {}} if operation.answer is Table else in_json(operation.answer)
    described = {
        "operationId": operation.name,
        "summary": operation.about,
        "x-parameters": operation.parameters.__name__,
        "responses": {
            "200": {"description": "It worked.", "content": answer},
            "default": {"description": "Why it did not.", "content": in_json(Failure)},
        },
    }
    if operation.method == "POST":
        return described | {"requestBody": {"content": in_json(operation.parameters)}}
    asked = schemas[type_in_words(reference_to[operation.parameters])]
    parameters = [
        {
            "name": name,
            "in": "path" if name in _IN_PATH.findall(operation.path) else "query",
            "required": name in asked["required"],
            "schema": schema,
        }
        for name, schema in asked["properties"].items()
    ]
    return described | {"parameters": parameters}
