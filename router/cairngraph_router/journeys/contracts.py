"""The JSON Schemas of steps. They are checked off the event loop, and with a bound on the work.

A schema never fetches anything, and its patterns run in RE2, as Cypher's do.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, Final

from cairngraph.errors import CairnGraphError, InvalidArgument
from cairngraph.limits import SCHEMA_MAX_SECONDS
from cairngraph.v1.journey_definition_pb2 import JourneyDefinition
from cairngraph.values import Properties, Vector, map_from_proto
from cairngraph_core.cypher.values.patterns import matches
from cairngraph_core.host import Host
from cairngraph_core.model.records import encode

_MESSAGE_MAX_CHARACTERS: Final = 200
_REFERENCES: Final = ("$ref", "$dynamicRef")
# The library can take any length of time over one of these, and cannot be stopped meanwhile.
_INSTEAD_OF: Final = {
    "patternProperties": "propertyNames",
    "unevaluatedProperties": "additionalProperties",
    "unevaluatedItems": "items",
}

_deadline: ContextVar[float] = ContextVar("deadline")  # in the processor time of this thread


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
    try:
        if violation := _validate(_validator_class().META_SCHEMA, schema):
            return violation
        _check_supported(schema)
    except RecursionError:
        return "it is nested too deeply"
    except ValueError:
        return "an $id is not a URI"
    except CairnGraphError as error:
        return error.message
    return None


def _find_violation(schema: Properties, value: Properties) -> str | None:
    from referencing.exceptions import Unresolvable

    try:
        return _validate(schema, value)
    except (Unresolvable, RecursionError):
        return "the schema has a $ref that leads nowhere, or round in a circle"
    except CairnGraphError as failure:
        return failure.message


def _validate(schema: Properties, value: Properties) -> str | None:
    from jsonschema.exceptions import best_match
    from referencing import Registry

    _deadline.set(time.thread_time() + SCHEMA_MAX_SECONDS)
    error = next(_validator_class()(schema, registry=Registry()).iter_errors(value), None)
    return None if error is None else _describe(best_match([error]))


def _check_supported(schema: Properties) -> None:
    """A $ref must lead to a part that is checked here, and not into, say, a `default`."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012 as DRAFT

    parts: list[tuple[Any, Any]] = [
        (schema, Registry().resolver_with_root(DRAFT.create_resource(schema)))
    ]
    for part, resolver in parts:
        inner = (each for each in DRAFT.subresources_of(part) if isinstance(each, dict))
        parts += [(each, resolver.in_subresource(DRAFT.create_resource(each))) for each in inner]
    checked = {id(True), id(False), *(id(part) for part, _ in parts)}
    for part, resolver in parts:
        _check_time()
        if keyword := next(filter(part.__contains__, _INSTEAD_OF), None):
            raise InvalidArgument(f"{keyword} is not supported; use {_INSTEAD_OF[keyword]}")
        if "pattern" in part:
            _search(part["pattern"], "")
        for reference in (part[name] for name in _REFERENCES if name in part):
            with suppress(Unresolvable, AttributeError, TypeError, ValueError):
                if reference.startswith("#") and id(resolver.lookup(reference).contents) in checked:
                    continue
            raise InvalidArgument(
                f"the $ref {reference!r:.80} leads to no schema inside this one; put what it"
                " names in $defs"
            )


@cache
def _validator_class() -> Any:
    from jsonschema import Draft202012Validator as Stock
    from jsonschema import ValidationError, validators

    def pattern(_validator: Any, wanted: str, value: Any, _schema: Any) -> Iterator[Any]:
        if isinstance(value, str) and not _search(wanted, value):
            yield ValidationError(f"{value!r:.80} does not match {wanted!r}")

    def unique_items(_validator: Any, wanted: bool, value: Any, _schema: Any) -> Iterator[Any]:
        if wanted and is_array(None, value) and len(set(map(_identity, value))) < len(value):
            yield ValidationError("the list has an item twice")

    def is_array(_checker: Any, value: Any) -> bool:
        return isinstance(value, list | Vector)

    def is_number(_checker: Any, value: Any) -> bool:  # NaN would pass any minimum and maximum
        return type(value) is int or (type(value) is float and math.isfinite(value))

    def evolve(validator: Any, **changes: Any) -> Any:
        """Go into a part. Its `$schema` would bring back the stock keywords."""
        _check_time()
        if isinstance(part := changes.get("schema"), dict) and "$schema" in part:
            changes["schema"] = {name: each for name, each in part.items() if name != "$schema"}
        return stock_evolve(validator, **changes)

    keywords = {**Stock.VALIDATORS, "pattern": pattern, "uniqueItems": unique_items}
    own = validators.extend(  # type: ignore[no-untyped-call]
        Stock,
        {name: _timed(keyword) for name, keyword in keywords.items()},
        type_checker=Stock.TYPE_CHECKER.redefine_many({"array": is_array, "number": is_number}),
    )
    stock_evolve, own.evolve = own.evolve, evolve
    return own


def _timed(keyword: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*arguments: Any) -> Any:
        _check_time()
        return keyword(*arguments)

    return apply


def _check_time() -> None:
    if time.thread_time() > _deadline.get():
        raise InvalidArgument(f"it takes more than {SCHEMA_MAX_SECONDS} seconds to check")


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
