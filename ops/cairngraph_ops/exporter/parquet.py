"""Writes Parquet, in Arrow's own types wherever one holds all of a column's values exactly.

Other times and durations are ISO 8601 text, with their type in the column's name as in CSV. Maps
and mixed columns are JSON.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, Final

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cairngraph.iso8601 import format_temporal
from cairngraph.temporal import Date, DateTime, LocalDateTime, LocalTime, Temporal
from cairngraph.values import Value
from cairngraph_core.formats import tagged
from cairngraph_ops.exporter.columns import JSON, column_for, type_of
from cairngraph_ops.exporter.records import Record, Records
from cairngraph_ops.formats.columns import CellType, Kind, quote_property

_ROW_GROUP_BYTES: Final = 32 * 1024 * 1024
_PLAIN_TYPES: Final = {
    Kind.STRING: pa.string(),
    Kind.INT: pa.int64(),
    Kind.FLOAT: pa.float64(),
    Kind.BOOL: pa.bool_(),
    Kind.BYTES: pa.binary(),
    Kind.VECTOR: pa.list_(pa.float32()),
}
# In order of preference: microseconds reach further, and more readers know them.
_TEMPORAL_TYPES: Final[dict[type, tuple[pa.DataType, ...]]] = {
    Date: (pa.date32(),),
    LocalTime: (pa.time64("us"), pa.time64("ns")),
    LocalDateTime: (pa.timestamp("us"), pa.timestamp("ns")),
    DateTime: (pa.timestamp("us", "UTC"), pa.timestamp("ns", "UTC")),
}


class _Survey:
    """What the values of one property need."""

    def __init__(self) -> None:
        self._types: set[CellType] = set()
        self._temporal_types: list[pa.DataType] | None = None  # those that hold every value so far
        self._has_empty_list = False

    def observe(self, value: Value) -> None:
        if isinstance(value, list) and not value:
            self._has_empty_list = True
            return
        self._types.add(type_of(value))
        if isinstance(value, Temporal) and len(self._types) == 1:
            if self._temporal_types is None:
                self._temporal_types = list(_TEMPORAL_TYPES.get(type(value), ()))
            self._temporal_types = [t for t in self._temporal_types if _ticks(value, t) is not None]

    def column(self, name: str, key_names: tuple[str, ...]) -> "_Column":
        cell_type = next(iter(self._types)) if len(self._types) == 1 else JSON
        if self._has_empty_list and not cell_type.is_list:
            cell_type = JSON
        title = quote_property(name, cell_type, key_names)
        if cell_type == JSON:
            return _Column(name, pa.field(title, pa.json_()), JSON)
        if plain := _PLAIN_TYPES.get(cell_type.kind):
            arrow_type = pa.list_(plain) if cell_type.is_list else plain
        elif self._temporal_types:
            arrow_type = self._temporal_types[0]
        else:
            title, arrow_type = f"{title}:{cell_type}", pa.string()
        return _Column(name, pa.field(title, arrow_type), cell_type)


@dataclass(frozen=True)
class _Column:
    name: str
    field: pa.Field
    cell_type: CellType

    def array(self, batch: list[Record]) -> pa.Array:
        values = (record.properties.get(self.name) for record in batch)
        return pa.array([v if v is None else self._cell(v) for v in values], self.field.type)

    def _cell(self, value: Any) -> object:
        if self.cell_type.kind is Kind.JSON:
            return tagged.dumps(value)
        if self.cell_type.kind is Kind.VECTOR:
            return np.asarray(value)
        if not isinstance(value, Temporal):
            return value
        is_text = pa.types.is_string(self.field.type)
        return format_temporal(value) if is_text else _ticks(value, self.field.type)


def write_parquet(records: Records, file: BinaryIO) -> Iterator[int]:
    """Write the file, and yield the number of rows after each batch of them."""
    surveys: dict[str, _Survey] = {}
    for batch in records.batches():
        for record in batch:
            for name, value in record.properties.items():
                column_for(surveys, name, _Survey).observe(value)
    columns = [surveys[name].column(name, records.key_names) for name in sorted(surveys)]
    keys = [
        pa.field(name, pa.list_(pa.string()) if name == "labels" else pa.string(), nullable=False)
        for name in records.key_names
    ]
    schema = pa.schema([*keys, *(column.field for column in columns)])

    with pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer:
        group, group_bytes = [], 0
        for batch in records.batches():
            arrays = [pa.array([r.keys[i] for r in batch], key.type) for i, key in enumerate(keys)]
            arrays += [column.array(batch) for column in columns]
            group.append(pa.record_batch(arrays, schema))
            group_bytes += group[-1].nbytes
            if group_bytes >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, group_bytes = [], 0
            yield len(batch)
        if group:
            writer.write_table(pa.Table.from_batches(group))


def _ticks(value: Any, arrow_type: pa.DataType) -> int | None:
    """Return the integer that stands for a temporal value, or None if no integer is exact."""
    if isinstance(value, Date):
        return value.days if abs(value.days) < 2**31 else None
    if isinstance(value, DateTime) and (value.offset_seconds or value.zone):
        return None
    nanoseconds = value.nanoseconds + (0 if isinstance(value, LocalTime) else value.seconds * 10**9)
    ticks, rest = divmod(nanoseconds, 1000 if arrow_type.unit == "us" else 1)
    return int(ticks) if not rest and abs(ticks) < 2**63 else None
