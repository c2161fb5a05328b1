"""The OpenAPI document, made from the routes' own declarations."""

import inspect
import re
from collections.abc import Sequence
from typing import Any, Final, get_type_hints

import msgspec

from cairngraph_core.version import installed_version
from cairngraph_router.access.gate import TENANT_HEADER
from cairngraph_router.http_front.answers import EVENT_STREAM, JSON
from cairngraph_router.http_front.route import Map, Route
from cairngraph_router.http_front.statuses import Failure
from cairngraph_router.json_forms import ATTRIBUTES

_REFERENCE: Final = "#/components/schemas/{name}"
_SUMMARY: Final = (
    "Values that JSON has no type for are objects with one key: $bytes, $float, $vector, $date,"
    " $time, $datetime or $duration. Timestamps are nanoseconds since 1970."
)
_TENANT: Final = {
    "name": TENANT_HEADER.title(),
    "in": "header",
    "description": "By default the key's own. `tenant_id` in the query string does the same.",
    "schema": {"type": "string"},
}


def document(routes: Sequence[Route]) -> Map:
    """Describe `routes`, but for WebSockets, which OpenAPI has no words for."""
    routes = [route for route in routes if route.method != "WEBSOCKET"]
    types = list({Failure: 0, **{kind: 0 for r in routes for kind in (r.arguments, r.returns)}})
    found, components = msgspec.json.schema_components(
        types, schema_hook=_reference, ref_template=_REFERENCE
    )
    schemas = dict(zip(types, found, strict=True))
    components |= {kind.__name__: _result(kind, names) for kind, names in ATTRIBUTES.items()}
    paths: dict[str, Map] = {}
    for route in routes:
        operation = _operation(route, schemas, components)
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    for name in {route.arguments.__name__ for route in routes if not route.has_body}:
        del components[name]  # they have become parameters
    return {
        "openapi": "3.1.0",
        "info": {"title": "CairnGraph", "version": installed_version(), "description": _SUMMARY},
        "security": [{"key": []}, {}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schemas: dict[Any, Map], components: Map) -> Map:
    summary, _, description = (inspect.getdoc(route.function) or "").partition("\n\n")
    parameters: list[Map] = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
        for name in re.findall(r"{(\w+)}", route.path)
    ]
    failure = {"description": "An error", "content": {JSON: {"schema": schemas[Failure]}}}
    operation: Map = {
        "operationId": route.name,
        "tags": [route.function.__module__.rpartition(".")[2]],
        "summary": summary,
        "description": description,
        "parameters": parameters,
        "responses": {str(route.status): _success(route, schemas), "default": failure},
    }
    arguments = components[route.arguments.__name__]
    if route.has_body:
        content = {JSON: {"schema": schemas[route.arguments]}}
        operation["requestBody"] = {"required": bool(arguments["required"]), "content": content}
    else:
        parameters += (
            {"name": name, "in": "query", "schema": _never_null(schema)}
            for name, schema in arguments["properties"].items()
        )
    parameters.append(_TENANT)
    return operation


def _success(route: Route, schemas: dict[Any, Map]) -> Map:
    if route.returns is None:
        return {"description": "Done"}
    schema = schemas[route.returns]
    if route.media_type == EVENT_STREAM:
        described = {"schema": {"type": "string"}, "x-event-data": schema}
        return {"description": "Server-sent events", "content": {EVENT_STREAM: described}}
    content = {route.media_type: {}} if route.media_type else {JSON: {"schema": schema}}
    return {"description": "The answer", "content": content}


def _never_null(schema: Map) -> Map:
    """A query string has no null. What is optional there is left out."""
    if "anyOf" not in schema:
        return schema
    options = [option for option in schema["anyOf"] if option != {"type": "null"}]
    rest = {key: value for key, value in schema.items() if key not in ("anyOf", "default")}
    return rest | (options[0] if len(options) == 1 else {"anyOf": options})


def _reference(kind: type) -> Map:
    if kind not in ATTRIBUTES:
        raise NotImplementedError  # how a schema hook tells msgspec that it does not know a type
    return {"$ref": _REFERENCE.format(name=kind.__name__)}


def _result(kind: type, names: Sequence[str]) -> Map:
    """Describe one of the SDK's results by the annotations of its properties."""
    properties = {}
    for name in names:
        attribute = getattr(kind, name)
        annotation = get_type_hints(getattr(attribute, "fget", None) or attribute.func)["return"]
        schema = msgspec.json.schema(annotation, schema_hook=_reference)
        properties[name] = next(iter(schema["$defs"].values())) if "$defs" in schema else schema
    return {"title": kind.__name__, "type": "object", "properties": properties, "required": names}
