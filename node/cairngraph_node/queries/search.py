"""Vector search: the index for settled nodes, and an exact scan of those that have changed."""

from typing import Final

import numpy as np

from cairngraph.internal.v1.node_service_pb2 import SearchRequest, SearchResponse
from cairngraph_core.model.embeddings import (
    EMBEDDING,
    Floats,
    components,
    index_labels,
    searched_labels,
    unit,
)
from cairngraph_node.graph.arrays import Numbers
from cairngraph_node.graph.vectors import Hits, best, merge
from cairngraph_node.queries.selection import Selector
from cairngraph_node.queries.view import View

_QUERIES_BETWEEN_PAUSES: Final = 100
_FETCHED_BETWEEN_MERGES: Final = 1000


async def search(view: View, request: SearchRequest) -> SearchResponse:
    dimension, k = request.queries.dimension, request.k
    queries = np.frombuffer(request.queries.float32_le, "<f4").reshape(-1, dimension)
    label = request.label if request.HasField("label") else None
    labels = searched_labels(view.schema, label, dimension)
    if not labels:
        return SearchResponse(counts=[0] * len(queries))
    selector = Selector(view, request.selection, labels)
    await selector.prepare()
    response = SearchResponse()
    for start in range(0, len(queries), _QUERIES_BETWEEN_PAUSES):
        if start:
            await view.pause()
        some = queries[start : start + _QUERIES_BETWEEN_PAUSES]
        found = [await _search_label(view, selector, label, some, k) for label in labels]
        _report(view, merge(found, k * len(labels)), k, response, repeats=len(labels) > 1)
    return response


async def _search_label(
    view: View, selector: Selector, label: str, queries: Floats, k: int
) -> Hits:
    index = view.graph.vectors.get(label)
    if index is None:
        hits, unsettled = _nothing(queries), selector.split()[1]
    else:
        async with index.lock:
            view.check()
            if selector.admits_all_in_memory:
                return index.search(queries, k, None)
            settled, unsettled = selector.split()
            admitted = np.zeros(view.graph.nodes.size, bool)
            admitted[settled] = True
            hits = index.search(queries, k, admitted)
    fetched: dict[int, Floats] = {}
    async for number, node in selector.fetch(unsettled):
        if label in index_labels(node):
            fetched[number] = components(node.properties[EMBEDDING])
            if len(fetched) == _FETCHED_BETWEEN_MERGES:
                hits, fetched = _improve(hits, fetched, queries, k), {}
    return _improve(hits, fetched, queries, k)


def _nothing(queries: Floats) -> Hits:
    return Hits(np.zeros((len(queries), 0), np.int32), np.zeros((len(queries), 0), np.float32))


def _improve(hits: Hits, vectors: dict[int, Floats], queries: Floats, k: int) -> Hits:
    if not vectors:
        return hits
    numbers: Numbers = np.array(list(vectors))
    return merge([hits, best(numbers, queries @ unit(np.stack(list(vectors.values()))).T, k)], k)


def _report(view: View, hits: Hits, k: int, response: SearchResponse, *, repeats: bool) -> None:
    ids, scores = view.graph.nodes.ids[hits.labels], hits.scores.clip(-1, 1)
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
