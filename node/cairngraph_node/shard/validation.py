"""Checks a part against what its shard has committed."""

import numpy as np

from cairngraph.errors import AlreadyExists, CairnGraphError, Conflict, NotFound
from cairngraph.internal.v1.log_pb2 import EdgeRange
from cairngraph_node.graph.tenants import Graph
from cairngraph_node.shard import keys
from cairngraph_node.shard.footprint import Footprint
from cairngraph_node.shard.uniqueness import find_violation
from cairngraph_node.shard.versions import Versions


def find_objection(footprint: Footprint, versions: Versions) -> CairnGraphError | None:
    """Return why the part cannot commit now, if it cannot."""
    graph = versions.graphs.to_read(footprint.tenant)
    if footprint.part.snapshot and (conflict := _find_stale_read(footprint, versions, graph)):
        return conflict
    part = footprint.part
    for node_id in part.present_nodes[:]:
        if not graph.nodes.exists(node_id):
            return NotFound(f"node {node_id!r} does not exist", entity_id=node_id)
    for node_id in part.absent_nodes[:]:
        if graph.nodes.exists(node_id):
            return AlreadyExists(f"node {node_id!r} already exists", entity_id=node_id)
    for edge_id in part.absent_edges[:]:
        if versions.read(keys.EDGE, footprint.tenant, edge_id)[1]:
            return AlreadyExists(f"edge {edge_id!r} already exists", entity_id=edge_id)
    return find_violation(footprint.tenant, part, versions)


def _find_stale_read(footprint: Footprint, versions: Versions, graph: Graph) -> Conflict | None:
    tenant, part, snapshot = footprint.tenant, footprint.part, footprint.part.snapshot
    for node_id in part.read_nodes:
        if graph.nodes.last_change(node_id) > snapshot:
            return _changed(f"node {node_id!r}", node_id)
    for edge_id in part.read_edges:
        if versions.read(keys.EDGE, tenant, edge_id)[0] > snapshot:
            return _changed(f"edge {edge_id!r}", edge_id)
    for edge_range in part.read_edge_ranges:
        if _range_changed(graph, versions, edge_range, snapshot):
            return _changed("a set of edges")
    if part.read_scans:
        changed = graph.nodes.changed_after(snapshot)
        # Sorted, because numbers differ between replicas and the result must not.
        for node_id in sorted(
            graph.nodes.ids[changed[graph.nodes.shard[changed] == versions.shard]]
        ):
            for timestamp in (snapshot, keys.LATEST):
                node = versions.node(tenant, node_id, timestamp)
                if node and footprint.scans.admit(node):
                    return _changed(f"node {node_id!r}, which matches a filter,", node_id)
    return None


def _range_changed(graph: Graph, versions: Versions, edge_range: EdgeRange, since: int) -> bool:
    edges = graph.edges
    if edge_range.node_ids:
        nodes = graph.nodes.find_all(edge_range.node_ids)
        found = [edges.rows[places] for places, _ in edges.around(nodes, edge_range.direction)]
    else:
        own = np.arange(versions.graphs.shard_count + 1) == versions.shard
        found = [edges.rows.take(edges.leaving(own))]
    return any(
        ((rows["changed_at"] > since) & edges.of_types(rows, edge_range.edge_types)).any()
        for rows in found
    )


def _changed(what: str, entity_id: str = "") -> Conflict:
    return Conflict(
        f"{what} changed after the transaction read it; run the transaction again",
        entity_id=entity_id,
    )
