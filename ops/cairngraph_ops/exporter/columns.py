"""Chooses a column's type: one that holds every value exactly, or else JSON."""

import math
from typing import Final, TypeVar

from cairngraph.errors import InvalidArgument
from cairngraph.temporal import Date, DateTime, Duration, LocalDateTime, LocalTime, Time
from cairngraph.values import Value, Vector
from cairngraph_ops.formats.columns import CellType, Kind

T = TypeVar("T")

JSON: Final = CellType(Kind.JSON)
# Every row has a cell in every column, so a file grows with their product.
COLUMNS_MAX: Final = 4096

_SCALARS: Final[dict[type, CellType]] = {
    str: CellType(Kind.STRING),
    int: CellType(Kind.INT),
    float: CellType(Kind.FLOAT),
    bool: CellType(Kind.BOOL),
    bytes: CellType(Kind.BYTES),
    Date: CellType(Kind.DATE),
    LocalTime: CellType(Kind.LOCALTIME),
    Time: CellType(Kind.TIME),
    LocalDateTime: CellType(Kind.LOCALDATETIME),
    DateTime: CellType(Kind.DATETIME),
    Duration: CellType(Kind.DURATION),
}
_LISTS: Final[dict[type, CellType]] = {
    cls: CellType(_SCALARS[cls].kind, is_list=True) for cls in (str, int, float, bool)
}
_VECTOR: Final = CellType(Kind.VECTOR)


def type_of(value: Value) -> CellType:
    """Return the narrowest type of a value. An empty list shows none, and counts as JSON."""
    if scalar := _SCALARS.get(type(value)):
        return scalar
    if isinstance(value, Vector):
        return _VECTOR if math.isfinite(sum(value)) else JSON
    if isinstance(value, list) and len(classes := set(map(type, value))) == 1:
        return _LISTS.get(classes.pop(), JSON)
    return JSON


def column_for(columns: dict[str, T], name: str, new: type[T]) -> T:
    """Return the column of a property, which is added if this is its first value."""
    if (column := columns.get(name)) is None:
        if len(columns) == COLUMNS_MAX:
            raise InvalidArgument(
                f"the graph has over {COLUMNS_MAX:,} property names, too many for a column each: "
                "export it to a .jsonl file"
            )
        column = columns[name] = new()
    return column
