"""The JSON Schemas of steps. They are checked off the event loop, and with a bound on the work.

A schema never fetches anything, and its patterns run in RE2, as Cypher's do.
"""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, Final

from cairngraph.errors import CairnGraphError, InvalidArgument
from cairngraph.v1.journey_definition_pb2 import JourneyDefinition
from cairngraph.values import Properties, map_from_proto
from cairngraph_core.cypher.values.patterns import matches
from cairngraph_core.host import Host
from cairngraph_core.model.records import encode

_KEYWORDS_MAX: Final = 500_000  # applied to one value
_MESSAGE_MAX_CHARACTERS: Final = 200
_REFERENCES: Final = ("$ref", "$dynamicRef")
_NOT_SCHEMAS: Final = ("const", "enum", "default", "examples")
_NAMED_SCHEMAS: Final = ("properties", "$defs", "definitions", "dependentSchemas")

_keywords_left: ContextVar[int] = ContextVar("keywords_left")


async def check_all(host: Host, definition: JourneyDefinition) -> None:
    """Refuse a definition with a schema that is not one."""
    for index, stage in enumerate(definition.stages):
        for field in ("input_schema", "output_schema"):
            schema = map_from_proto(getattr(stage.step, field))
            if schema and (fault := await host.offload(partial(_find_fault, schema))):
                raise InvalidArgument(
                    f"the {field} of {stage.name!r} is not a usable JSON Schema: {fault}",
                    field=f"stages[{index}].step.{field}",
                )


async def find_violation(host: Host, schema: Properties, value: Properties) -> str | None:
    """Return how `value` breaks `schema`, if it does."""
    return await host.offload(partial(_find_violation, schema, value)) if schema else None


def _find_fault(schema: Properties) -> str | None:
    from jsonschema import SchemaError

    try:
        _validator_class().check_schema(schema, format_checker=None)
        _prepared(schema)
    except SchemaError as error:
        return _describe(error)
    except CairnGraphError as error:
        return error.message
    return None


def _find_violation(schema: Properties, value: Properties) -> str | None:
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    _keywords_left.set(_KEYWORDS_MAX)
    try:
        validator = _validator_class()(_prepared(schema), registry=Registry())
        error = next(validator.iter_errors(value), None)
    except (Unresolvable, RecursionError):
        return "the schema has a $ref that leads nowhere, or round in a circle"
    except CairnGraphError as failure:
        return failure.message
    return None if error is None else _describe(best_match([error]))


def _prepared(schema: Any) -> Any:
    """Refuse what is unsafe, and drop `$schema`, which would bring back the stock keywords."""
    if isinstance(schema, list):
        return list(map(_prepared, schema))
    if not isinstance(schema, dict):
        return schema
    if "patternProperties" in schema:
        raise InvalidArgument("patternProperties is not supported; use propertyNames")
    if any(not str(schema.get(name, "#")).startswith("#") for name in _REFERENCES):
        raise InvalidArgument("a $ref must start with '#'; put what it names in $defs")
    if isinstance(pattern := schema.get("pattern"), str):
        _search(pattern, "")
    prepared = {}
    for name, part in schema.items():
        if name in _NAMED_SCHEMAS and isinstance(part, dict):
            prepared[name] = {key: _prepared(each) for key, each in part.items()}
        elif name != "$schema":
            prepared[name] = part if name in _NOT_SCHEMAS else _prepared(part)
    return prepared


@cache
def _validator_class() -> Any:
    from jsonschema import Draft202012Validator, ValidationError, validators

    def pattern(_validator: Any, wanted: str, value: Any, _schema: Any) -> Iterator[Any]:
        if isinstance(value, str) and not _search(wanted, value):
            yield ValidationError(f"{value!r:.80} does not match {wanted!r}")

    def unique_items(_validator: Any, wanted: bool, value: Any, _schema: Any) -> Iterator[Any]:
        if wanted and isinstance(value, list) and len(set(map(_identity, value))) < len(value):
            yield ValidationError("the list has an item twice")

    keywords = {**Draft202012Validator.VALIDATORS, "pattern": pattern, "uniqueItems": unique_items}
    counted = {name: _counted(keyword) for name, keyword in keywords.items()}
    return validators.extend(Draft202012Validator, counted)  # type: ignore[no-untyped-call]


def _counted(keyword: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*arguments: Any) -> Any:
        if not (left := _keywords_left.get(_KEYWORDS_MAX)):
            raise InvalidArgument("it takes too much work to check this value against the schema")
        _keywords_left.set(left - 1)
        return keyword(*arguments)

    return apply


def _search(pattern: str, text: str) -> bool:
    return bool(matches(text, f"(?s:.*)(?:{pattern})(?s:.*)"))


def _identity(value: Any) -> object:
    if isinstance(value, dict):
        return frozenset((name, _identity(part)) for name, part in value.items())
    if isinstance(value, list):
        return tuple(map(_identity, value))
    return value if type(value) in (int, float) else encode(value)


def _describe(error: Any) -> str:
    return f"at {error.json_path[:80]}, {error.message[:_MESSAGE_MAX_CHARACTERS]}"
