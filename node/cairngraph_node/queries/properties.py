"""Reads one property of many nodes or edges: from its column, and what that lacks from a store."""

from collections.abc import Callable, Iterator
from typing import Final

import numpy as np

from cairngraph.values import Value
from cairngraph_core.model.filters import Path
from cairngraph_core.model.records import Record, decode_edge, decode_node
from cairngraph_node.graph.arrays import Numbers
from cairngraph_node.graph.columns import large_bytes
from cairngraph_node.graph.edges import EdgeTable
from cairngraph_node.graph.nodes import NodeTable
from cairngraph_node.graph.values import UNREAD, Values
from cairngraph_node.queries.view import View
from cairngraph_node.shard import keys

LARGE_MAX_BYTES: Final = 4 * 1024 * 1024
_DECODED_AT_ONCE: Final = 250


async def read_property(
    view: View, table: NodeTable | EdgeTable, rows: Numbers, path: Path
) -> Values:
    """Return the values of the first `rows`: all of them, unless the values are large."""
    values = table.columns.get(path, table.size).take(rows)
    if table.last_changed_at > view.timestamp:
        values.kinds[table.changed_at[rows] > view.timestamp] = UNREAD
    if UNREAD not in values.kinds.tobytes():
        return values
    places = (values.kinds == UNREAD).nonzero()[0]
    unread = rows[places].tolist()
    found, values.large_bytes = await _fetch(view, table, list(dict.fromkeys(unread)), path)
    count = next((n for n, row in enumerate(unread) if row not in found), len(unread))
    values.put(places[:count], Values.of([found[row] for row in unread[:count]]))
    return values if count == len(unread) else values.take(np.arange(places[count]))


async def _fetch(
    view: View, table: NodeTable | EdgeTable, rows: list[int], path: Path
) -> tuple[dict[int, Value], int]:
    found: dict[int, Value] = {}
    size = 0
    for start in range(0, len(rows), _DECODED_AT_ONCE):
        if start:
            await view.pause()
        settled: dict[int, Record] = {}
        for row, record, is_settled in _records(
            view, table, rows[start : start + _DECODED_AT_ONCE]
        ):
            value = found[row] = path.read(record)
            if is_settled:
                settled[row] = record
            size += large_bytes(value)
            if size > LARGE_MAX_BYTES:
                return found, size
        table.columns.fill(list(settled), list(settled.values()))
    return found, size


def _records(
    view: View, table: NodeTable | EdgeTable, rows: list[int]
) -> Iterator[tuple[int, Record, bool]]:
    """Yield each row with the record that the view has, and whether that is its latest."""
    decode: Callable[[bytes], Record]
    if isinstance(table, NodeTable):
        kind, decode, shards = keys.NODE, decode_node, table.shard[rows]
    else:
        kind, decode, shards = keys.EDGE, decode_edge, table.rows["shard"][rows]
    known = table.ids[rows].tolist(), shards.tolist(), table.changed_at[rows].tolist()
    tenant, timestamp = view.tenant, view.timestamp
    for row, entity_id, shard, changed_at in zip(rows, *known, strict=True):
        versions = view.shards[shard].state.versions
        if changed_at <= timestamp:
            yield row, decode(versions.written_at(kind, tenant, entity_id, changed_at)), True
        else:
            yield row, decode(versions.read(kind, tenant, entity_id, timestamp)[1]), False
