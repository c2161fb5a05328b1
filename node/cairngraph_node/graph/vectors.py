"""The latest embeddings of one label: a matrix, and an HNSW graph that trails it.

The matrix is written with the commit, and whatever the graph lacks is scanned exactly, so a vector
is found at once. How wide a search of the graph must be depends on the data. It is measured as the
graph grows, and where no width is good enough the graph is not used.
"""

import asyncio
from functools import partial
from typing import Final, NamedTuple

import hnswlib
import numpy as np

from cairngraph_core.host import Offload
from cairngraph_core.model.embeddings import Floats
from cairngraph_node.graph.arrays import Mask, Numbers, with_room

_FREE: Final = -1
_EXACT_MAX_FLOATS: Final = 750_000  # scanning this much costs about as much as a graph search
_BACKLOG_MIN: Final = 128  # fewer unindexed vectors than this are not worth waking the builder
_BUILD_BATCH: Final = 32  # a search waits for at most one batch
_LINKS: Final = 16
_BUILD_WIDTH: Final = 100
_SEARCH_WIDTHS: Final = (16, 24, 32, 48, 64, 96, 128, 192, 256, 384)
_PROBES: Final = 100
_PROBE_K: Final = 10
_RECALL_WANTED: Final = 0.98
_MEASURE_GROWTH: Final = 0.2
_ADMITTED_SHARE_MIN: Final = 0.1  # below this, a filter makes the exact scan the quicker


class Hits(NamedTuple):
    """One row for each query, best first."""

    labels: Numbers
    scores: Floats


def best(labels: Numbers, scores: Floats, k: int) -> Hits:
    """Keep the `k` best of each row. `labels` has one row for each, or is one row for all."""
    rows = np.arange(len(scores))[:, None]
    if scores.shape[1] > 4 * k:
        places = np.argpartition(scores, -k)[:, -k:]
        places = places[rows, np.argsort(-scores[rows, places])]
    else:
        places = np.argsort(-scores)[:, :k]
    return Hits(labels[places] if labels.ndim == 1 else labels[rows, places], scores[rows, places])


def merge(parts: list[Hits], k: int) -> Hits:
    if len(parts) == 1:
        return parts[0]
    return best(np.hstack([p.labels for p in parts]), np.hstack([p.scores for p in parts]), k)


class VectorIndex:
    """A deleted vector's position is used again, so the index is as large as it has ever been."""

    def __init__(self, dimension: int) -> None:
        self.lock = asyncio.Lock()  # hnswlib cannot search while another thread inserts
        self._dimension = dimension
        self._size = 0
        self._vectors = np.zeros((0, dimension), np.float32)
        self._nodes = np.zeros(0, np.int32)
        self._indexed = np.zeros(0, bool)  # the graph has the vector that the matrix has
        self._positions: dict[int, int] = {}
        self._free: list[int] = []
        self._unindexed: dict[int, None] = {}
        self._graph: hnswlib.Index | None = None
        self._width: int | None = None  # None while the graph is not to be searched
        self._inserts_until_measure = 0

    def put(self, node: int, vector: Floats) -> None:
        position = self._positions.get(node)
        if position is None:
            position = self._positions[node] = self._free.pop() if self._free else self._grow()
            self._nodes[position] = node
        elif np.array_equal(self._vectors[position], vector):
            return
        self._vectors[position] = vector
        self._indexed[position] = False
        self._unindexed[position] = None

    def _grow(self) -> int:
        self._size += 1
        self._vectors = with_room(self._vectors, self._size)
        self._nodes = with_room(self._nodes, self._size)
        self._indexed = with_room(self._indexed, self._size)
        return self._size - 1

    def remove(self, node: int) -> None:
        position = self._positions.pop(node, None)
        if position is not None:
            self._nodes[position] = _FREE
            self._indexed[position] = False
            self._unindexed.pop(position, None)
            self._free.append(position)

    @property
    def backlog(self) -> int:
        """How many vectors are waiting for the builder."""
        worth_a_graph = len(self._positions) * self._dimension > _EXACT_MAX_FLOATS
        return len(self._unindexed) if worth_a_graph and len(self._unindexed) >= _BACKLOG_MIN else 0

    def search(self, queries: Floats, k: int, admitted_nodes: Mask | None) -> Hits:
        """Return the nearest nodes. The caller holds `lock`."""
        if admitted_nodes is None and not self._free:
            admitted, count = None, self._size
        else:
            nodes = self._nodes[: self._size]
            admitted = nodes != _FREE
            if admitted_nodes is not None:
                admitted &= admitted_nodes[nodes]
            count = int(np.count_nonzero(admitted))
        hits = None
        if self._width and count * self._dimension > _EXACT_MAX_FLOATS:
            hits = self._search_graph_and_tail(queries, k, admitted, count)
        if hits is None:
            hits = self._scan(queries, k, None if admitted is None else np.flatnonzero(admitted))
        return Hits(self._nodes[hits.labels], hits.scores)

    def _scan(self, queries: Floats, k: int, positions: Numbers | None) -> Hits:
        vectors = self._vectors[: self._size]
        if positions is None:
            return best(np.arange(self._size), queries @ vectors.T, k)
        if len(positions) > self._size // 4:  # cheaper than copying the rows out
            return best(positions, (queries @ vectors.T)[:, positions], k)
        return best(positions, queries @ vectors[positions].T, k)

    def _search_graph_and_tail(
        self, queries: Floats, k: int, admitted: Mask | None, count: int
    ) -> Hits | None:
        assert self._graph is not None and self._width is not None
        parts = []
        if self._unindexed:
            tail = np.flatnonzero(~self._indexed[: self._size])
            tail = tail if admitted is None else tail[admitted[tail]]
            parts.append(self._scan(queries, k, tail))
            count -= len(tail)
        share = count / self._graph.element_count
        if share < _ADMITTED_SHARE_MIN:
            return None
        wanted = k if share == 1 else int(2 * k / share)
        if wanted > count // 8:
            return None
        found = self._query(queries, wanted, self._width + 2 * max(0, wanted - _PROBE_K))
        if found is not None and share < 1:
            good = self._indexed[found.labels]
            if admitted is not None:
                good &= admitted[found.labels]
            if good.sum(axis=1).min() < k:
                return None  # what the filter admits is far from some query
            found = best(found.labels, np.where(good, found.scores, -np.inf), k)
        return None if found is None else merge([found, *parts], k)

    def _query(self, queries: Floats, k: int, width: int) -> Hits | None:
        assert self._graph is not None
        self._graph.set_ef(width)
        try:
            positions, distances = self._graph.knn_query(queries, k, num_threads=1)
        except RuntimeError:  # fewer than k can be reached, as among many equal vectors
            return None
        return Hits(positions.astype(np.intp), 1 - distances)

    async def build(self, offload: Offload) -> None:
        """Bring the graph up to date with the matrix."""
        while self._unindexed:
            async with self.lock:
                if self._graph and self._inserts_until_measure <= 0:
                    await self._measure(offload)
                # From the end, which a dict gives up cheaply.
                count = min(_BUILD_BATCH, len(self._unindexed))
                positions = [self._unindexed.popitem()[0] for _ in range(count)]
                self._indexed[positions] = True  # a write during the insert undoes this
                if positions:
                    await offload(partial(self._insert, positions, self._vectors[positions]))
                self._inserts_until_measure -= count

    def _insert(self, positions: list[int], vectors: Floats) -> None:
        if self._graph is None:
            self._graph = hnswlib.Index("ip", self._dimension)
            self._graph.init_index(len(self._vectors), _LINKS, _BUILD_WIDTH)
        elif self._graph.max_elements < len(self._vectors):
            self._graph.resize_index(len(self._vectors))
        self._graph.add_items(vectors, positions, num_threads=1)

    async def _measure(self, offload: Offload) -> None:
        # Vectors that the graph has not seen stand for the queries to come.
        unseen = list(self._unindexed)
        indexed = np.flatnonzero(self._indexed[: self._size])
        if len(unseen) >= _PROBES and len(indexed) * self._dimension > _EXACT_MAX_FLOATS // 2:
            probes = self._vectors[unseen[:: len(unseen) // _PROBES][:_PROBES]]
            self._width = await offload(partial(self._narrowest_width, probes, indexed))
            self._inserts_until_measure = int(len(indexed) * _MEASURE_GROWTH)
        elif len(unseen) >= _PROBES:
            self._inserts_until_measure = _BACKLOG_MIN

    def _narrowest_width(self, probes: Floats, indexed: Numbers) -> int | None:
        # Judged by score, so that one of several equal vectors is as good as another.
        worst_true_scores = self._scan(probes, _PROBE_K, indexed).scores[:, -1:] - 1e-5
        for width in _SEARCH_WIDTHS:
            hits = self._query(probes, _PROBE_K, width)
            if hits is not None and (hits.scores >= worst_true_scores).mean() >= _RECALL_WANTED:
                return width
        return None
