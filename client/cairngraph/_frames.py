"""Columns of a result as an Arrow table or a pandas frame.

Both libraries guess a column's type, and a wrong guess changes values in silence: an integer beside
a null becomes a float, and a time beside a date is cut to midnight. So the types are chosen here.
"""

import datetime as dt
import itertools
from typing import TYPE_CHECKING, Any, Final

import pyarrow as pa

from cairngraph import _datetimes
from cairngraph._literals import to_text
from cairngraph._results import Edge, Node
from cairngraph._rows import Path
from cairngraph.errors import FailedPrecondition
from cairngraph.temporal import Date, DateTime, Duration, LocalDateTime, LocalTime, Temporal
from cairngraph.values import Vector

if TYPE_CHECKING:
    import pandas

_FLOAT_EXACT_MAX: Final = 2**53
_SCALARS: Final = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
}
_FIELDS: Final[dict[type, tuple[str, ...]]] = {
    Node: ("node_id", "labels", "properties"),
    Edge: ("edge_id", "edge_type", "source_id", "target_id", "properties"),
    Path: ("nodes", "edges"),
}
_EMPTY_MAP: Final = pa.map_(pa.string(), pa.string())
_STANDARD: Final = (dt.date, dt.time, dt.timedelta)


def to_arrow(columns: dict[str, list[Any]]) -> pa.Table:
    return pa.table({name: _array(values) for name, values in columns.items()})


def to_pandas(columns: dict[str, list[Any]]) -> "pandas.DataFrame":
    try:
        import pandas
    except ImportError:
        raise FailedPrecondition("to_pandas() needs pandas: pip install pandas") from None

    def series(values: list[Any]) -> pandas.Series:
        array = _typed_scalars(values)
        # pandas has no type for dates or times of day, and Python's do not hold them all.
        if array is None or pa.types.is_date(array.type) or pa.types.is_time(array.type):
            return pandas.Series(values, dtype=object)
        nullable = {pa.int64(): pandas.Int64Dtype(), pa.bool_(): pandas.BooleanDtype()}
        return array.to_pandas(types_mapper=nullable.get if array.null_count else None)

    return pandas.DataFrame({name: series(values) for name, values in columns.items()})


def _classes(values: list[Any]) -> set[type]:
    return set(map(type, values)) - {type(None)}


def _array(values: list[Any]) -> pa.Array:
    if (scalars := _typed_scalars(values)) is not None:
        return scalars
    classes = _classes(values)
    nulls = pa.array([value is None for value in values])
    if classes <= {list, tuple, Vector}:
        items = [item for value in values for item in value or ()]
        offsets = [0, *itertools.accumulate(len(value or ()) for value in values)]
        flat = pa.array(items, pa.float32()) if classes == {Vector} else _array(items)
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), flat, mask=nulls)
    if len(classes) == 1 and (names := _FIELDS.get(next(iter(classes)))):
        values = [value and {name: getattr(value, name) for name in names} for value in values]
    elif classes != {dict}:
        return pa.array([None if value is None else to_text(value) for value in values])
    keys = list({key: None for value in values for key in value or ()})
    if not keys:  # Parquet has no struct without fields
        return pa.array([None if value is None else [] for value in values], _EMPTY_MAP)
    fields = [_array([value.get(key) if value else None for value in values]) for key in keys]
    return pa.StructArray.from_arrays(fields, keys, mask=nulls)


def _typed_scalars(values: list[Any]) -> "pa.Array | None":
    """Return an array, if one of Arrow's scalar types holds all the values exactly."""
    classes = _classes(values)
    if not classes:
        return pa.nulls(len(values))
    if classes == {int, float}:
        exact = all(abs(value) <= _FLOAT_EXACT_MAX for value in values if type(value) is int)
        return pa.array(values, pa.float64()) if exact else None
    if all(issubclass(cls, (Temporal, *_STANDARD)) for cls in classes):
        return _times(
            [_datetimes.from_standard(v) if isinstance(v, _STANDARD) else v for v in values]
        )
    kind = _SCALARS.get(classes.pop())
    return None if classes or kind is None else pa.array(values, kind)


def _times(values: list[Any]) -> "pa.Array | None":
    cls, *others = _classes(values)
    if others:
        return None
    try:
        if cls is Date:
            return pa.array([value and value.days for value in values], pa.date32())
        if cls is LocalTime:
            return pa.array([value and value.nanoseconds for value in values], pa.time64("ns"))
        if cls in (LocalDateTime, DateTime, Duration):
            return _ticks(cls, values)
    except (OverflowError, pa.ArrowInvalid):
        pass  # beyond Arrow's range
    return None


def _ticks(cls: type, values: list[Any]) -> "pa.Array | None":
    present = [value for value in values if value is not None]
    if cls is Duration and any(value.months for value in present):
        return None
    unit, size = ("ns", 1) if any(value.nanoseconds % 1000 for value in present) else ("us", 1000)

    def ticks(value: Any) -> int:
        seconds: int = value.seconds + (value.days * 86_400 if cls is Duration else 0)
        return int(seconds * 10**9 + value.nanoseconds) // size

    zone = "UTC" if cls is DateTime else None
    kind = pa.duration(unit) if cls is Duration else pa.timestamp(unit, zone)
    return pa.array([value and ticks(value) for value in values], kind)
