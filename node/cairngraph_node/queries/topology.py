"""A subgraph's shape as arrays, a page at a time.

Pages use this server's own numbers for nodes and rows for edges, so that making one is a pass over
memory. Those last as long as the process does, but no other server can go on from its cursor.
"""

from collections.abc import AsyncIterator
from typing import Final

import numpy as np
from numpy.typing import NDArray

from cairngraph.internal.v1.node_service_pb2 import ReadTopologyRequest, Selection
from cairngraph.internal.v1.topology_pb2 import TopologyPage, TopologyRequest
from cairngraph_core.model.filters import Path
from cairngraph_core.model.topology import FOLLOWER, INFERENCE, LINKABLE, MEMBER
from cairngraph_node.graph.arrays import Mask, Numbers
from cairngraph_node.graph.values import NULL, OBJECT
from cairngraph_node.queries.nodes import have_labels
from cairngraph_node.queries.properties import read_property
from cairngraph_node.queries.selection import Selector
from cairngraph_node.queries.view import View

_PAGE_MIN_BYTES: Final = 2 * 1024 * 1024  # of ids, and again of ends
_PAGE_MAX_BYTES: Final = 16 * 1024 * 1024
_IDS_BETWEEN_PAUSES: Final = 4096
_ROWS_BETWEEN_PAUSES: Final = 32_768
_FEW_NODES_SHARE: Final = 32  # with fewer than one node in this many, their edges are looked up


async def read_topology(life: str, view: View, call: ReadTopologyRequest) -> TopologyPage:
    """`life` names this run of this server."""
    request, cursor = call.topology, call.topology.cursor
    origin = f"{life} {view.graph.edges.numbering} {sorted(view.shards)}".encode()
    page = TopologyPage(origin=origin, shards=view.shards)
    if cursor.origin not in (b"", origin):
        return page
    roles, elsewhere = await _cast(view, request)
    listed = np.flatnonzero((roles != 0) | elsewhere)
    listed = listed[listed >= cursor.node]
    count = await _add_nodes(view, page, listed, roles)
    next_edge: int | None = cursor.edge
    if count == len(listed):
        next_edge = await _add_edges(view, page, request, (roles & LINKABLE) != 0, elsewhere)
    if next_edge is not None:
        page.next.origin, page.next.edge = origin, next_edge
        page.next.node = listed.item(count) if count < len(listed) else len(roles)
    return page


def _page_bytes(view: View) -> int:
    """Each page begins with a pass over all nodes, so a larger graph has larger pages."""
    return max(_PAGE_MIN_BYTES, min(16 * view.graph.nodes.size, _PAGE_MAX_BYTES))


async def _cast(view: View, request: TopologyRequest) -> tuple[NDArray[np.uint8], Mask]:
    """Return each node's role, and whether it is another server's and may be a member there.

    Both end with one more place, which stands for all the nodes that are newer than the view.
    """
    nodes, subgraph = view.graph.nodes, request.subgraph
    size = nodes.size
    named = np.full(size + 1, not subgraph.HasField("nodes"))
    async for some in view.in_slices(subgraph.nodes.node_ids):
        named.put(nodes.find_all(some), True, mode="clip")
    named[size] = False
    members = await Selector(view, Selection(filter=subgraph.filter)).select()
    members = members[named.take(members)]
    for label in request.omitted_labels:
        if nodes.sets_with((label,)).any():
            members = members[~await have_labels(view, members, (label,))]
    await view.pause()
    roles = np.zeros(size + 1, np.uint8)
    roles[members] = MEMBER
    roles[members[await have_labels(view, members, (INFERENCE,))]] |= FOLLOWER
    if request.HasField("ends"):
        ends = await Selector(view, Selection(filter=request.ends)).select()
        members = ends[roles.take(ends) != 0]
    await view.pause()
    roles[members] |= LINKABLE
    named[:size] &= ~view.shard_mask.take(nodes.shard[:size])
    return roles, named


async def _add_nodes(
    view: View, page: TopologyPage, listed: Numbers, roles: NDArray[np.uint8]
) -> int:
    """Add as many of `listed` as fit, and return how many that is."""
    ids, count = bytearray(), 0
    while count < len(listed) and len(ids) < _page_bytes(view):
        some = view.graph.nodes.ids.take(listed[count : count + _IDS_BETWEEN_PAUSES]).tolist()
        ids += "\0".join([*some, ""]).encode()
        count += len(some)
        await view.pause()
    own = roles.take(listed[:count])
    page.ids, page.roles = bytes(ids), own.tobytes()
    page.numbers = listed[:count].astype("<i4").tobytes()
    page.member_count = int(np.count_nonzero(own))
    return count


async def _add_edges(
    view: View, page: TopologyPage, request: TopologyRequest, linkable: Mask, elsewhere: Mask
) -> int | None:
    """Add as many edges as fit, and return the row to go on from, if there is one."""
    edges, subgraph = view.graph.edges, request.subgraph
    edge_types, path = subgraph.edge_types[:], Path((subgraph.weight_property,))
    sources, targets = np.flatnonzero(linkable), linkable | elsewhere
    serving = np.zeros(len(linkable), np.int16)  # an edge has a row in its target's shard too
    serving[sources] = view.graph.nodes.shard.take(sources)
    ends: list[bytes] = []
    weights: list[bytes] = []
    next_row = None
    async for places in _candidates(view, sources, request.cursor.edge):
        if sum(map(len, ends)) >= _page_bytes(view):
            next_row = places.item(0)
            break
        first, last = places.item(0), places.item(-1)
        is_run = last - first == len(places) - 1
        rows = edges.rows[first : last + 1] if is_run else edges.rows.take(places)
        kept = edges.alive(rows, view.timestamp, edge_types)
        kept &= serving.take(rows["source"], mode="clip") == rows["shard"]
        kept &= targets.take(rows["target"], mode="clip")
        ends.append(edges.ends_of(rows)[kept].tobytes())
        page.edge_count += int(np.count_nonzero(kept))
        if subgraph.weight_property:
            weights += [some.tobytes() async for some in _weights(view, places[kept], path)]
    page.ends, page.weights = b"".join(ends), b"".join(weights)
    return next_row


async def _candidates(view: View, sources: Numbers, start: int) -> AsyncIterator[Numbers]:
    """Yield, in order, rows from `start` on among which are all that leave `sources`."""
    edges = view.graph.edges
    if len(sources) * _FEW_NODES_SHARE < view.graph.nodes.size:
        rows = edges.outbound.rows_of(sources)
        rows = np.sort(rows[rows >= start])
        for first in range(0, len(rows), _ROWS_BETWEEN_PAUSES):
            yield rows[first : first + _ROWS_BETWEEN_PAUSES]
            await view.pause()
    else:
        size = edges.size
        for first in range(start, size, _ROWS_BETWEEN_PAUSES):
            yield np.arange(first, min(first + _ROWS_BETWEEN_PAUSES, size))
            await view.pause()


async def _weights(view: View, places: Numbers, path: Path) -> AsyncIterator[NDArray[np.float64]]:
    while len(places):
        values = await read_property(view, view.graph.edges, places, path)
        weights = np.where(values.kinds == NULL, 1.0, values.numbers)
        if values.objects is not None:  # among which are the largest integers
            others = np.flatnonzero(values.kinds == OBJECT)
            weights[others] = [x if type(x) is int else np.nan for x in values.objects[others]]
        yield weights
        places = places[len(values) :]
