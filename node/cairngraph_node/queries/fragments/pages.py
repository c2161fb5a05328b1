"""Nodes and edges for a router that works on them itself, a page at a time.

A server keeps nothing between pages, and the next may be asked of another replica. So pages are cut
by what all replicas agree on: a node's slot, and the time at which an edge was made.
"""

from typing import Final

import numpy as np

from cairngraph.internal.v1.fragment_pb2 import FragmentResult, LinkPage, NodePage
from cairngraph.internal.v1.log_pb2 import EdgeRange
from cairngraph.internal.v1.node_service_pb2 import Selection
from cairngraph.v1.graph_pb2 import DIRECTION_BOTH, Filter
from cairngraph_node.graph.arrays import Mask, Numbers
from cairngraph_node.graph.edges import Rows
from cairngraph_node.queries.selection import Selector
from cairngraph_node.queries.view import View
from cairngraph_node.shard import keys

_PAGE_ROWS: Final = 20_000
_RECORDS_MAX: Final = 1000
_RECORDS_MAX_BYTES: Final = 4 * 1024 * 1024


async def node_page(view: View, wanted: Filter, cursor: int) -> FragmentResult:
    nodes = view.graph.nodes
    numbers = await Selector(view, Selection(filter=wanted)).select()
    on_page, next_cursor = cut(nodes.slot[numbers], cursor, _PAGE_ROWS)
    ids = nodes.ids[numbers[on_page]].tolist()
    page, size = NodePage(ids=ids), 0
    for node_id in ids[:_RECORDS_MAX]:
        timestamp, record = view.read(keys.NODE, node_id)
        page.timestamps.append(timestamp)
        page.records.append(record)
        size += len(record)
        if size > _RECORDS_MAX_BYTES:
            break
    return FragmentResult(nodes=page, next_cursor=next_cursor)


def link_page(view: View, wanted: EdgeRange, cursor: int) -> FragmentResult:
    nodes, edges = view.graph.nodes, view.graph.edges
    found, outbound_count = [], 0
    for places, far_end in edges.around(nodes.find_all(wanted.node_ids), wanted.direction):
        rows = edges.rows.take(places)
        followed = edges.alive(rows, view.timestamp, wanted.edge_types)
        if wanted.fan_max and len(rows) > wanted.fan_max:
            followed[followed] = _fans(rows[followed], far_end) <= wanted.fan_max
        if far_end == "target":
            outbound_count = int(np.count_nonzero(followed))
        elif wanted.direction == DIRECTION_BOTH:
            followed &= rows["source"] != rows["target"]
        found.append(places[followed])
    places = np.concatenate(found)
    on_page, next_cursor = cut(edges.rows["born_at"][places], cursor, _PAGE_ROWS)
    places, turn = places[on_page], int(np.count_nonzero(on_page[:outbound_count]))
    rows = edges.rows.take(places)
    sources, targets = nodes.ids[rows["source"]].tolist(), nodes.ids[rows["target"]].tolist()
    page = LinkPage(
        start_ids=sources[:turn] + targets[turn:],
        edge_ids=edges.ids[places].tolist(),
        edge_types=edges.type_names(places).tolist(),
        far_ids=targets[:turn] + sources[turn:],
        outbound_count=turn,
    )
    return FragmentResult(links=page, next_cursor=next_cursor)


def _fans(rows: Rows, far_end: str) -> Numbers:
    """Return, for each row, how many have its type and its near end."""
    near_ends = rows["source" if far_end == "target" else "target"].astype(np.int64)
    _, kinds, counts = np.unique(
        near_ends << 32 | rows["type"], return_inverse=True, return_counts=True
    )
    fans: Numbers = counts[kinds]
    return fans


def cut(positions: Numbers, cursor: int, size: int) -> tuple[Mask, int]:
    """Mark about `size` of the lowest positions from `cursor` on, and return the next cursor."""
    on_page = positions >= cursor
    if np.count_nonzero(on_page) <= size:
        return on_page, 0
    last = int(np.partition(positions[on_page], size - 1)[size - 1])
    return on_page & (positions <= last), last + 1
