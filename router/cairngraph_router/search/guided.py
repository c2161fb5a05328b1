"""A search of what lies within some hops of one node, or of several."""

from dataclasses import replace

from cairngraph.errors import InvalidArgument
from cairngraph.v1.graph_pb2 import DIRECTION_BOTH, DIRECTION_INBOUND, DIRECTION_OUTBOUND
from cairngraph.v1.search_service_pb2 import SEARCH_MODE_HYBRID, SEARCH_MODE_VECTOR
from cairngraph_core.model.embeddings import QUERY, Floats
from cairngraph_core.model.walks import check_reach
from cairngraph_router.router import Router
from cairngraph_router.routing.entities import NODE
from cairngraph_router.routing.snapshot import Step
from cairngraph_router.search.hybrid import Found, Question, answer
from cairngraph_router.search.ranking import Among, check_text
from cairngraph_router.transactions import queries
from cairngraph_router.transactions.transaction import Transaction, not_found


def question(text: str, embedding: Floats | None, k: int, among: Among) -> Question:
    """Return what `around` is asked by the public API: by vector, unless there is text."""
    if not text and embedding is None:
        raise InvalidArgument(f"give {QUERY}, text or both", field=QUERY)
    mode = SEARCH_MODE_HYBRID if text else SEARCH_MODE_VECTOR
    return Question(check_text(text), k, among, mode, embedding)


async def around(
    router: Router,
    transaction: Transaction,
    question: Question,
    seed_id: str,
    step: Step,
    hops: int,
) -> list[Found]:
    """Answer from among the seed and what it reaches. Each hit has a shortest path from it."""
    distances = await _distances(transaction, [seed_id], step, hops)
    within = question.among.within
    reached = list(distances) if within is None else [i for i in within if i in distances]
    question = replace(question, among=replace(question.among, within=reached))
    hits = await answer(router, transaction, question)
    before = await _ways_back(transaction, [hit.node_id for hit in hits], distances, step)
    return [_with_path(hit, before) for hit in hits]


async def near_seeds(transaction: Transaction, question: Question, hops: int) -> Question:
    """Return the question as asked of its seeds, and of what lies within `hops` of them."""
    if not question.seed_ids:
        raise InvalidArgument("seed_hops needs seed_nodes", field="seed_hops")
    reached = await _distances(transaction, list(question.seed_ids), Step(DIRECTION_BOTH), hops)
    return replace(question, among=replace(question.among, within=list(reached)))


async def _distances(
    transaction: Transaction, seed_ids: list[str], step: Step, hops: int
) -> dict[str, int]:
    seeds = await transaction.get_many(transaction.buffer.nodes, seed_ids)
    if missing := [seed_id for seed_id in seed_ids if seed_id not in seeds]:
        raise not_found(NODE, missing[0])
    distances, frontier = dict.fromkeys(seed_ids, 0), seed_ids
    for distance in range(1, hops + 1):
        reach = await queries.hop(transaction, frontier, step, with_edges=False)
        frontier = [i for i in dict.fromkeys(reach.node_ids) if i not in distances]
        if not frontier:
            break
        distances |= dict.fromkeys(frontier, distance)
        check_reach(nodes=len(distances) - 1)
    return distances


async def _ways_back(
    transaction: Transaction, node_ids: list[str], distances: dict[str, int], step: Step
) -> dict[str, tuple[str, str]]:
    """Return the node before each on its way from the seed, and the type of the edge between."""
    opposites = {DIRECTION_INBOUND: DIRECTION_OUTBOUND, DIRECTION_BOTH: DIRECTION_BOTH}
    back = Step(opposites.get(step.direction, DIRECTION_INBOUND), step.edge_types)
    before: dict[str, tuple[str, str]] = {}
    while node_ids := [i for i in node_ids if distances.get(i) and i not in before]:
        async for links in queries.expand(transaction, node_ids, back):
            for link in links:
                if distances.get(link.far_id) == distances[link.start_id] - 1:
                    way = link.far_id, link.edge_type
                    before[link.start_id] = min(way, before.get(link.start_id, way))
        node_ids = [before[i][0] for i in node_ids]
    return before


def _with_path(hit: Found, before: dict[str, tuple[str, str]]) -> Found:
    path, edge_types = [hit.node_id], []
    while way := before.get(path[-1]):
        path.append(way[0])
        edge_types.append(way[1])
    return replace(hit, path=tuple(reversed(path)), path_edge_types=tuple(reversed(edge_types)))
