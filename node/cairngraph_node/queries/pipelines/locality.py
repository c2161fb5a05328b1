"""Sorts rows into those that a step can work on here, and those that it must leave to others."""

from collections.abc import Iterator

import numpy as np

from cairngraph_core.model.pipelines import CheckLabels, Expand, Load, Step
from cairngraph_core.model.slots import shard_of, slot_of
from cairngraph_node.graph.arrays import Numbers
from cairngraph_node.queries.pipelines.tables import MISSING, Entities, Table, items_of
from cairngraph_node.queries.view import View

_ANYWHERE = 0  # the shard of a null


def subject_of(step: Step) -> int | None:
    """Return the column of the nodes or edges that a step looks up in the graph."""
    if isinstance(step, Load):
        return step.entity
    if isinstance(step, Expand):
        return step.start
    return step.node if isinstance(step, CheckLabels) else None


def localise(
    view: View, table: Table, subject: int, *, are_edges: bool
) -> tuple[Table, list[tuple[int, Table]]]:
    """Return the rows whose subject is in the view, as `Entities`, and the rest by shard."""
    column = table.columns[subject]
    if isinstance(column, Entities):
        if are_edges:  # they were followed here
            return table, []
        shards = view.graph.nodes.shard.take(column.places)
        shards[column.places == MISSING] = _ANYWHERE
    else:
        items = items_of(column, view.graph)
        homes = (edge and edge[2] for edge in items) if are_edges else items  # its source's
        count = view.shard_count
        shards = np.array([shard_of(slot_of(i), count) if i else _ANYWHERE for i in homes])
    local = view.shard_mask.take(shards) | (shards == _ANYWHERE)
    strays = [
        (shard, table.take((shards == shard).nonzero()[0]))
        for shard in np.unique(shards[~local]).tolist()
    ]
    if strays:
        table = table.take(local.nonzero()[0])
    if not isinstance(column, Entities):
        items = items_of(table.columns[subject], view.graph)
        find = _edge_places if are_edges else _node_places
        places = np.fromiter(find(view, items), np.intp, len(items))
        table.columns[subject] = Entities(places, are_edges, None in items)
    return table, strays


def _node_places(view: View, ids: list[str | None]) -> Iterator[int]:
    numbers = view.graph.nodes.numbers
    return (numbers[node_id] if node_id else MISSING for node_id in ids)


def _edge_places(view: View, wanted: list[list[str] | None]) -> Iterator[int]:
    nodes, edges = view.graph.nodes, view.graph.edges
    sources = nodes.find_all({edge[2] for edge in wanted if edge})
    targets = nodes.find_all({edge[3] for edge in wanted if edge})
    places: Numbers = edges.outbound.rows_of(sources)
    rows = edges.rows.take(places)
    places = places[edges.alive(rows, view.timestamp, ()) & np.isin(rows["target"], targets)]
    by_id = dict(zip(edges.ids.take(places).tolist(), places.tolist(), strict=True))
    return (by_id[edge[0]] if edge else MISSING for edge in wanted)
