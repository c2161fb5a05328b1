"""Turns callers' arguments into what protobuf accepts, or says which one is wrong."""

import datetime as dt
import numbers
import operator
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, SupportsFloat, TypeAlias, TypeVar

from cairngraph import _datetimes
from cairngraph.errors import InvalidArgument
from cairngraph.limits import REQUEST_ID_RETENTION_SECONDS
from cairngraph.temporal import DateTime
from cairngraph.v1 import value_pb2
from cairngraph.values import Vector, map_to_proto

if TYPE_CHECKING:
    from google.protobuf.internal.containers import MessageMap

T = TypeVar("T")
AsOf: TypeAlias = int | dt.datetime | None
Names: TypeAlias = str | Iterable[str] | None
Numbers: TypeAlias = Iterable[SupportsFloat]


def text(value: object, field: str) -> str:
    if not isinstance(value, str):
        raise InvalidArgument(f"{field} must be a string, not {type(value).__name__}", field=field)
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise InvalidArgument(
                f"{field} holds a lone surrogate, which is not valid Unicode", field=field
            ) from None
    return value


def names(value: object, field: str) -> list[str]:
    """Return one name, several or none as a list."""
    if value is None:
        return []
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [text(value, field)]
    return [text(name, field) for name in value]


def labels(given: object, node_type: str | None) -> list[str]:
    listed = names(given, "labels")
    if node_type is None or node_type in listed:
        return listed
    return [text(node_type, "node_type"), *listed]


def choice(value: object, choices: Mapping[str, T], field: str) -> T:
    if (name := text(value, field)) not in choices:
        *others, last = map(repr, choices)
        raise InvalidArgument(
            f"{field} must be {', '.join(others)} or {last}, not {name!r}", field=field
        )
    return choices[name]


def whole_number(value: Any, field: str, *, bits: int = 32) -> int:
    if not isinstance(value, bool) and hasattr(value, "__index__") and 0 <= value < 2**bits:
        return operator.index(value)
    raise InvalidArgument(f"{field} must be an integer from 0 to 2**{bits} - 1", field=field)


def timeout(seconds: object) -> float:
    # A write that was resent for any longer could outlive the record of its request id.
    if isinstance(seconds, numbers.Real) and 0 < float(seconds) <= REQUEST_ID_RETENTION_SECONDS:
        return float(seconds)
    raise InvalidArgument(
        f"timeout_seconds must be above 0 and at most {REQUEST_ID_RETENTION_SECONDS}",
        field="timeout_seconds",
    )


def limit(most: object) -> int:
    """Return how many items of a list are wanted. None is more than any list has."""
    if most == 0:
        raise InvalidArgument("limit is at least 1, or None for all", field="limit")
    return 2**63 if most is None else whole_number(most, "limit")


def timestamp(as_of: object, field: str = "as_of") -> int:
    if isinstance(as_of, dt.datetime):
        as_of = _datetimes.from_standard(as_of)
    if isinstance(as_of, DateTime):
        as_of = as_of.seconds * 10**9 + as_of.nanoseconds
    if isinstance(as_of, numbers.Integral) and not isinstance(as_of, bool):
        nanoseconds = int(as_of)
        if -(2**63) <= nanoseconds < 2**63:
            return nanoseconds
    raise InvalidArgument(
        f"{field} must be nanoseconds since 1970 as a 64-bit integer, or a datetime with a time"
        " zone",
        field=field,
    )


def vector(components: Numbers, field: str) -> Vector:
    try:
        return Vector(components)
    except InvalidArgument as error:
        raise InvalidArgument(f"{field}: {error.message}", field=field) from None


def mapping(value: object, field: str) -> Mapping[Any, Any]:
    if type(value) is dict or isinstance(value, Mapping):
        return value
    raise InvalidArgument(f"{field} must be a dict, not {type(value).__name__}", field=field)


def fill_map(values: object, proto_map: "MessageMap[str, value_pb2.Value]", field: str) -> None:
    if values is not None:
        map_to_proto(mapping(values, field), proto_map)


def fill_embedding(embedding: Numbers, properties: "MessageMap[str, value_pb2.Value]") -> None:
    if "embedding" in properties:
        raise InvalidArgument(
            "give embedding= or the property 'embedding', not both", field="embedding"
        )
    properties["embedding"].vector_value.float32_le = vector(embedding, "embedding").float32_le
