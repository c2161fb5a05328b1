"""Vector search: the index for settled nodes, and an exact scan of those that have changed."""

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from cairngraph.errors import Unavailable
from cairngraph.internal.v1.node_service_pb2 import SearchRequest, SearchResponse, Selection
from cairngraph.v1.search_service_pb2 import METRIC_COSINE
from cairngraph_core.model.embeddings import (
    DOCUMENT,
    EMBEDDING,
    QUERY,
    Floats,
    searched_spaces,
    unit,
)
from cairngraph_core.model.own_graphs import graph_beside
from cairngraph_node.graph.arrays import Numbers
from cairngraph_node.graph.nearest import Hits, merge, scan
from cairngraph_node.graph.spaces import SpaceIndex
from cairngraph_node.queries.nodes import catch_up
from cairngraph_node.queries.selection import Selector
from cairngraph_node.queries.view import View

_QUERIES_BETWEEN_PAUSES: Final = 100
_FETCHED_BETWEEN_MERGES: Final = 1000
_EVERYTHING: Final = Selection()


class Ranking(NamedTuple):
    """Best first."""

    numbers: Numbers
    scores: Floats


async def rank(
    view: View,
    queries: Floats,
    k: int,
    labels: Sequence[str],
    property_name: str = EMBEDDING,
    selection: Selection = _EVERYTHING,
) -> list[Ranking]:
    """Return the `k` nearest nodes to each query."""
    held = view.graph.vectors.by_space
    spaces = searched_spaces(held, labels, property_name, queries.shape[1])
    if not spaces:
        unit(queries, QUERY)  # which refuses what the first index would
        return [Ranking(np.zeros(0, np.intp), np.zeros(0, np.float32))] * len(queries)
    queries, indexes = spaces[0].prepare(queries, QUERY), [held[space] for space in spaces]
    for index in indexes:
        if index.backlog:
            await catch_up(view, index)
    selector = Selector(view, selection, [space.label for space in spaces])
    await selector.prepare()
    rankings: list[Ranking] = []
    for start in range(0, len(queries), _QUERIES_BETWEEN_PAUSES):
        if start:
            await view.pause()
        some = queries[start : start + _QUERIES_BETWEEN_PAUSES]
        found = [await _search_index(view, selector, index, some, k) for index in indexes]
        numbers, scores = merge(found, k * len(indexes))
        if spaces[0].metric == METRIC_COSINE:
            scores = np.minimum(np.maximum(scores, -1), 1)
        rankings += map(Ranking, numbers, scores)
    return rankings if len(indexes) == 1 else [_first_of_each(each, k) for each in rankings]


async def search(view: View, request: SearchRequest) -> SearchResponse:
    queries = np.frombuffer(request.queries.float32_le, "<f4")
    queries = queries.reshape(-1, request.queries.dimension)
    labels, property_name = request.labels[:], request.property or EMBEDDING
    response = SearchResponse(may_have_chunks=may_have_chunks(view, labels))
    rankings = await rank(view, queries, request.k, labels, property_name, request.selection)
    ids = view.graph.nodes.ids
    for numbers, scores in rankings:
        response.counts.append(len(numbers))
        response.ids.extend(ids.take(numbers).tolist())
        response.scores.extend(scores.tolist())
    return response


def may_have_chunks(view: View, labels: Sequence[str]) -> bool:
    """Every shard has the schema of the chunks, whether or not it holds any."""
    if not view.graphs.to_read(graph_beside(view.tenant)).vectors.by_space:
        return False
    sets_with = view.graph.nodes.sets_with
    return not labels or any(sets_with((DOCUMENT, label)).any() for label in labels)


async def _search_index(
    view: View, selector: Selector, index: SpaceIndex, queries: Floats, k: int
) -> Hits:
    async with index.vectors.lock:
        view.check()
        if view.graph.vectors.by_space.get(index.space) is not index:
            raise Unavailable("the index was changed during the search")  # so it is asked again
        if selector.admits_all_in_memory:
            return index.vectors.search(queries, k, None)
        settled, unsettled = selector.split()
        admitted = np.zeros(view.graph.nodes.size, bool)
        admitted[settled] = True
        hits = index.vectors.search(queries, k, admitted)
    fetched: dict[int, Floats] = {}

    def improved() -> Hits:
        numbers: Numbers = np.array(list(fetched))
        vectors = np.stack(list(fetched.values()))
        return merge([hits, scan(index.space.metric, queries, numbers, vectors, k)], k)

    async for number, node in selector.fetch(unsettled):
        if (vector := index.space.vector_of(node)) is not None:
            fetched[number] = vector
            if len(fetched) == _FETCHED_BETWEEN_MERGES:
                hits, fetched = improved(), {}
    return improved() if fetched else hits


def _first_of_each(ranking: Ranking, k: int) -> Ranking:
    """A node with several labels is found in several indexes."""
    places = np.sort(np.unique(ranking.numbers, return_index=True)[1])[:k]
    return Ranking(ranking.numbers[places], ranking.scores[places])
