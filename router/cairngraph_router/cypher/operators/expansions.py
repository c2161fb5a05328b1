"""Follows one edge from each row's node."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Final, TypeAlias

from cairngraph.v1 import graph_pb2
from cairngraph_core.cypher import faults
from cairngraph_core.cypher.values import Node, Relationship, Value, describe
from cairngraph_router.cypher import plan as p
from cairngraph_router.cypher.pipeline import Transform, position_of, streaming
from cairngraph_router.cypher.run import Batch, Batches, Row, Run, in_batches
from cairngraph_router.cypher.syntax import Direction
from cairngraph_router.routing.snapshot import Link, Step

Way: TypeAlias = tuple[Relationship, Node]  # an edge, and the node at its far end

LINK_BYTES: Final = 400
DIRECTIONS: Final = {
    Direction.OUT: graph_pb2.DIRECTION_OUTBOUND,
    Direction.IN: graph_pb2.DIRECTION_INBOUND,
    Direction.BOTH: graph_pb2.DIRECTION_BOTH,
}


@streaming(p.Expand)
def _expand(step: p.Expand, columns: p.Columns) -> Transform:
    start, used_by = position_of(step.start, columns), used_edges(step, columns)
    end = position_of(step.end, columns) if step.into else None
    followed = Step(DIRECTIONS[step.direction], step.types)

    def joined(run: Run, rows: Batch, around: Iterable[Iterable[Link]]) -> Iterator[Batch]:
        follow, width = run.graph.follow, 1 if step.into else 2
        return in_batches(
            row + follow(link)[:width]
            for row, links, used in zip(rows, around, map(used_by, rows), strict=True)
            for link in links
            if link[1] not in used
        )

    async def take(run: Run, rows: Batch) -> Batches:
        keys = [(id_of(row[start]), "" if end is None else id_of(row[end])) for row in rows]
        gathered: dict[tuple[str, str], list[Link]] = {key: [] for key in keys}
        size = 0
        async with run.graph.links([key[0] for key in gathered], followed) as pages:
            async for page in pages:
                if end is not None:
                    page = [link for link in page if (link.start_id, link.far_id) in gathered]
                if len(rows) == 1 and not run.graph.writes:  # however many edges the node has
                    for batch in joined(run, rows, [page]):
                        yield batch
                    continue
                size += LINK_BYTES * len(page)
                if len(rows) > 1:
                    run.memory.leave_room(size)
                run.memory.use(LINK_BYTES * len(page))
                for link in page:
                    gathered[link[0], "" if end is None else link.far_id].append(link)
                if run.pacer.is_due():
                    await run.pacer.pause()
        for links in gathered.values() if run.graph.writes else ():
            links.sort()
        for batch in joined(run, rows, [gathered[key] for key in keys]):
            yield batch

    return take


def id_of(node: Value) -> str:
    if type(node) is not Node:
        raise faults.type_error(f"a pattern needs a node here, but got {describe(node)}")
    return node.id


def used_edges(step: p.Expand, columns: p.Columns) -> Callable[[Row], Collection[str]]:
    """Return what gives the ids of the edges that a row has used already."""
    positions = [position_of(name, columns) for name in step.unlike]
    if not positions:
        return lambda row: ()
    return lambda row: {
        edge.id for i in positions for edge in (row[i] if type(row[i]) is list else (row[i],))
    }
