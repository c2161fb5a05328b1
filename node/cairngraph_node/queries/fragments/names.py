"""The labels, edge types, property names or tenants that are in use."""

import numpy as np

from cairngraph.internal.v1.fragment_pb2 import (
    NAME_KIND_EDGE_TYPE,
    NAME_KIND_LABEL,
    NAME_KIND_TENANT,
    NameKind,
)
from cairngraph_node.queries.nodes import find_nodes
from cairngraph_node.queries.view import View


async def find_names(view: View, kind: NameKind.ValueType) -> set[str]:
    if kind == NAME_KIND_TENANT:
        return view.graphs.names()
    if kind == NAME_KIND_LABEL:
        return await _labels(view)
    edges = view.graph.edges
    places = edges.leaving(view.shard_mask)
    places = places[edges.alive(edges.rows.take(places), view.timestamp, ())]
    if kind == NAME_KIND_EDGE_TYPE:
        _, firsts = np.unique(edges.rows["type"][places], return_index=True)
        return set(edges.type_names(places[firsts]).tolist())
    names: set[str] = set()
    for rows, read in ((places, view.edge_at), (await find_nodes(view, (), {}), view.node_at)):
        async for some in view.in_slices(rows.tolist()):
            for row in some:
                if record := read(row):
                    names.update(record.properties)
    return names


async def _labels(view: View) -> set[str]:
    nodes, numbers = view.graph.nodes, await find_nodes(view, (), {})
    changed = nodes.changed_at.take(numbers) > view.timestamp
    names = nodes.labels_of(numbers[~changed])
    async for some in view.in_slices(numbers[changed].tolist()):
        for node in filter(None, map(view.node_at, some)):
            names.update(node.labels)
    return names
