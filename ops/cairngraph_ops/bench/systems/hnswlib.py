"""Bare hnswlib in this process: the library under our own index, with no database around it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Final

import hnswlib

from cairngraph_ops.bench.systems.setup import HNSW_BUILD_EFFORT, HNSW_LINKS, Setup, Site
from cairngraph_ops.bench.trials.vectors import Hits
from cairngraph_ops.bench.workload import DIMENSION, TOP_K, Vectors, Workload, node_ids


class BareIndex:
    def __init__(self, workload: Workload) -> None:
        vectors = workload.vectors
        self._scores: list[float] = workload.scores.tolist()
        self._index = hnswlib.Index("cosine", DIMENSION)
        self._index.init_index(len(vectors), M=HNSW_LINKS, ef_construction=HNSW_BUILD_EFFORT)
        self._index.add_items(vectors)

    def set_effort(self, candidates: int) -> None:
        self._index.set_ef(candidates)

    def nearest_many(self, queries: Vectors) -> Callable[[], Sequence[Hits]]:
        rows, distances = self._index.knn_query(queries, TOP_K, num_threads=1)
        return lambda: [
            list(zip(node_ids(hits), scores, strict=True))
            for hits, scores in zip(rows.tolist(), (1 - distances).tolist(), strict=True)
        ]

    def nearest_up_to(self, query: Vectors, score: float) -> Hits:
        rows, distances = self._index.knn_query(
            query, TOP_K, num_threads=1, filter=lambda row: self._scores[row] <= score
        )
        return list(zip(node_ids(rows[0].tolist()), (1 - distances[0]).tolist(), strict=True))


@contextmanager
def _loaded(site: Site) -> Iterator[BareIndex]:
    yield BareIndex(site.workload)


LOADED: Final = Setup("hnswlib, 1 thread", _loaded)
