"""Breadth-first walks, one array operation to a hop."""

from typing import Final

import numpy as np

from cairngraph.internal.v1.node_service_pb2 import WalkRequest, WalkResponse
from cairngraph_core.model.walks import check_reach
from cairngraph_node.graph.arrays import Numbers, with_room
from cairngraph_node.queries.view import View

_FRONTIER_WORTH_A_PAUSE: Final = 2000


async def walk(view: View, request: WalkRequest) -> WalkResponse:
    nodes, edges = view.graph.nodes, view.graph.edges
    start_ids, edge_types = list(request.start.node_ids), list(request.start.edge_types)
    hidden = set(request.hidden_edge_ids)
    frontier = nodes.find_all(start_ids)
    visited = np.zeros(nodes.size, bool)
    visited[frontier] = True
    node_ids: list[str] = []
    edge_ids: dict[str, None] = {}  # walking both ways meets an edge from each of its ends
    for _ in range(request.max_hops):
        if len(frontier) > _FRONTIER_WORTH_A_PAUSE:
            await view.pause()
            visited = with_room(visited, nodes.size)
        reached = []
        for places, far_end in edges.around(frontier, request.start.direction):
            rows = edges.rows.take(places)
            followed = edges.alive(rows, view.timestamp, edge_types)
            if hidden:
                followed &= ~np.fromiter(map(hidden.__contains__, edges.ids[places]), bool)
            reached.append(rows[far_end][followed])
            if request.with_edges:
                check_reach(edges=len(reached[-1]))
                edge_ids |= dict.fromkeys(edges.ids[places[followed]].tolist())
        ends = reached[0] if len(reached) == 1 else np.concatenate(reached)
        frontier = _distinct(ends[~visited[ends]])
        if not len(frontier):
            break
        visited[frontier] = True
        check_reach(nodes=len(node_ids) + len(frontier), edges=len(edge_ids))
        node_ids += nodes.ids[frontier].tolist()
    return WalkResponse(
        node_ids=node_ids,
        edge_ids=edge_ids,
        missing_ids=[node_id for node_id in start_ids if not view.has_node(node_id)],
    )


def _distinct(numbers: Numbers) -> Numbers:
    """Like np.unique, at a third of its cost on the few numbers of most hops."""
    numbers.sort()
    first = np.ones(len(numbers), bool)
    np.not_equal(numbers[1:], numbers[:-1], out=first[1:])
    return numbers[first]
