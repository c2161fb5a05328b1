"""Vector search: the index for settled nodes, and an exact scan of those that have changed."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from cairngraph.errors import Unavailable
from cairngraph.internal.v1.node_service_pb2 import SearchRequest, SearchResponse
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


async def search(view: View, request: SearchRequest) -> SearchResponse:
    dimension, k = request.queries.dimension, request.k
    queries = np.frombuffer(request.queries.float32_le, "<f4").reshape(-1, dimension)
    held = view.graph.vectors.by_space
    spaces = searched_spaces(held, request.labels[:], request.property or EMBEDDING, dimension)
    response = SearchResponse(may_have_chunks=_may_have_chunks(view, request.labels))
    if not spaces:
        unit(queries, QUERY)  # which refuses what the first index would
        response.counts.extend([0] * len(queries))
        return response
    queries, indexes = spaces[0].prepare(queries, QUERY), [held[space] for space in spaces]
    for index in indexes:
        if index.backlog:
            await catch_up(view, index)
    selector = Selector(view, request.selection, [space.label for space in spaces])
    await selector.prepare()
    for start in range(0, len(queries), _QUERIES_BETWEEN_PAUSES):
        if start:
            await view.pause()
        some = queries[start : start + _QUERIES_BETWEEN_PAUSES]
        found = [await _search_index(view, selector, index, some, k) for index in indexes]
        hits = merge(found, k * len(indexes))
        if spaces[0].metric == METRIC_COSINE:
            hits = Hits(hits.labels, np.minimum(np.maximum(hits.scores, -1), 1))
        _report(view, hits, k, response, repeats=len(indexes) > 1)
    return response


def _may_have_chunks(view: View, labels: Sequence[str]) -> bool:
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


def _report(view: View, hits: Hits, k: int, response: SearchResponse, *, repeats: bool) -> None:
    ids, scores = view.graph.nodes.ids[hits.labels], hits.scores
    if not repeats:
        response.counts.extend([ids.shape[1]] * len(ids))
        response.ids.extend(ids.ravel().tolist())
        response.scores.extend(scores.ravel().tolist())
        return
    for row_ids, row_scores in zip(ids.tolist(), scores.tolist(), strict=True):
        distinct = dict(zip(row_ids, row_scores, strict=True))  # one node, under several labels
        response.counts.append(min(k, len(distinct)))
        response.ids.extend(list(distinct)[:k])
        response.scores.extend(list(distinct.values())[:k])
