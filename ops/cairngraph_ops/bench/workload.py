"""The seeded graph, vectors and queries, and the right answers to them.

The answers are computed here from the arrays, with no database involved, so two systems that both
match them agree with each other and are not merely wrong in the same way.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Vectors = NDArray[np.float32]
Properties = dict[str, int | float]

DIMENSION: Final = 384
TOP_K: Final = 10
QUERY_BATCH_SIZE: Final = 100
BLOCK_NODES: Final = 1_000  # so many rows in a run are one planted community

# At scale 1.
_NODES: Final = 100_000
_QUERIES: Final = 1_000
_WRITES: Final = 10_000

_EDGES_PER_NODE: Final = 10
_SHARE_INSIDE_BLOCK: Final = 0.8
_CATEGORIES: Final = 100
_CLUSTERS: Final = 100
_LATENT_DIMENSION: Final = 32


def node_id(row: int) -> str:
    return f"n{row}"


def node_ids(rows: Iterable[int]) -> list[str]:
    return [node_id(row) for row in rows]


def _row(node: str) -> int:
    return int(node.removeprefix("n"))


@dataclass(frozen=True)
class Workload:
    """Nodes are numbered by row. The first `len(vectors)` of them carry a vector."""

    ages: Integers
    categories: Integers
    scores: Floats
    sources: Integers  # ascending, so that a node's edges are one slice
    targets: Integers
    weights: Floats
    vectors: Vectors
    start_rows: list[int]  # none has a vector, so a lookup returns three properties on every side
    query_vectors: Vectors
    query_categories: list[int]
    write_count: int

    @property
    def node_count(self) -> int:
        return len(self.ages)

    @property
    def edge_count(self) -> int:
        return len(self.sources)

    def properties(self, row: int) -> Properties:
        return {
            "age": int(self.ages[row]),
            "cat": int(self.categories[row]),
            "score": float(self.scores[row]),
        }

    def write_csv(self, nodes: Path, node_header: str, edges: Path, edge_header: str) -> None:
        """Writes `id,age,cat,score` and `source,target,w`, under the headers given."""
        ids = node_ids(range(self.node_count))
        columns = (self.ages.tolist(), self.categories.tolist(), self.scores.tolist())
        with nodes.open("w") as file:
            file.write(f"{node_header}\n")
            file.writelines(
                f"{node},{age},{category},{score:.6f}\n"
                for node, age, category, score in zip(ids, *columns, strict=True)
            )
        columns = (self.sources.tolist(), self.targets.tolist(), self.weights.tolist())
        with edges.open("w") as file:
            file.write(f"{edge_header}\n")
            file.writelines(
                f"{ids[source]},{ids[target]},{weight:.6f}\n"
                for source, target, weight in zip(*columns, strict=True)
            )

    def reach(self, start: str, hops: int) -> list[str]:
        """The sorted ids of the nodes within `hops` outbound edges, without the start."""
        origin = _row(start)
        seen = frontier = {origin}
        for _ in range(hops):
            frontier = {target for row in frontier for target in self._targets_of(row)} - seen
            seen = seen | frontier
        return sorted(node_ids(seen - {origin}))

    def count_filtered_ends(self, start: int, *, repeating_edges: bool) -> int:
        """How many nodes end a path of three edges that passes the filters of the `3-hop` row."""
        targets = self.targets
        return len(
            {
                targets[third]
                for first in self._edges_of(start)
                if self.weights[first] > 0.2 and self.ages[targets[first]] > 30
                for second in self._edges_of(targets[first])
                if self.scores[targets[second]] < 0.7
                for third in self._edges_of(targets[second])
                # With no loops, only the first and the third can be one edge.
                if self.categories[targets[third]] < 50 and (repeating_edges or third != first)
            }
        )

    def edges_by_target_category(self) -> list[tuple[int, int, float]]:
        """Each category in order, with the count and the mean weight of the edges into it."""
        categories = self.categories[self.targets]
        counts, totals = np.bincount(categories), np.bincount(categories, self.weights)
        pairs = enumerate(zip(counts.tolist(), totals.tolist(), strict=True))
        return [(category, count, total / count) for category, (count, total) in pairs if count]

    def similarity(self, node: str, query: Vectors) -> float:
        return float(self.vectors[_row(node)] @ query)

    @cached_property
    def nearest(self) -> list[set[str]]:
        """For each query vector, its exact top k."""
        return [self._top_k(query, None) for query in self.query_vectors]

    @cached_property
    def nearest_in_category(self) -> list[set[str]]:
        """For each query vector, its exact top k among the nodes of that query's category."""
        categories = self.categories[: len(self.vectors)]
        return [
            self._top_k(query, np.flatnonzero(categories == category))
            for query, category in zip(self.query_vectors, self.query_categories, strict=True)
        ]

    def score_admitting(self, share: float) -> float:
        """The highest `score` of that share of the nodes with vectors, which is at least k."""
        scores = np.sort(self.scores[: len(self.vectors)])
        return float(scores[max(TOP_K, round(share * len(scores))) - 1])

    def nearest_up_to(self, queries: Vectors, score: float) -> list[set[str]]:
        """For each query, its exact top k among the nodes whose `score` is no higher."""
        rows = np.flatnonzero(self.scores[: len(self.vectors)] <= score)
        best = np.argsort(-(queries @ self.vectors[rows].T))[:, :TOP_K]
        return [set(node_ids(found)) for found in rows[best].tolist()]

    def _top_k(self, query: Vectors, rows: Integers | None) -> set[str]:
        best = np.argsort(-((self.vectors if rows is None else self.vectors[rows]) @ query))[:TOP_K]
        return set(node_ids((best if rows is None else rows[best]).tolist()))

    def _targets_of(self, row: int) -> list[int]:
        targets: list[int] = self.targets[self._edges_of(row)].tolist()
        return targets

    def _edges_of(self, row: int) -> range:
        return range(self._offsets[row], self._offsets[row + 1])

    @cached_property
    def _offsets(self) -> Integers:
        return np.searchsorted(self.sources, np.arange(self.node_count + 1))


def generate(scale: float, seed: int, size: float = 1) -> Workload:
    """At scale 1: 100,000 nodes, 1,000,000 edges and 50,000 vectors.

    Another `size` multiplies the nodes and edges, keeps the number of requests, and has no vectors.
    """
    random = np.random.default_rng(seed)
    node_count = round(_NODES * scale * size)
    vector_count = node_count // 2 if size == 1 else 0
    # A larger graph gets no more requests, so that its timings compare with those at scale 1.
    query_count = QUERY_BATCH_SIZE * max(1, round(_QUERIES * min(scale, 1) / QUERY_BATCH_SIZE))
    sources, targets = _edges(random, node_count)
    vectors = _clustered_vectors(random, vector_count + query_count)
    categories = random.integers(0, _CATEGORIES, node_count)
    return Workload(
        ages=random.integers(18, 80, node_count),
        categories=categories,
        # Rounded so that every system's text formats carry them exactly.
        scores=random.random(node_count).round(6),
        sources=sources,
        targets=targets,
        weights=random.random(len(sources)).round(6),
        vectors=vectors[:vector_count],
        start_rows=random.integers(vector_count, node_count, query_count).tolist(),
        query_vectors=vectors[vector_count:],
        query_categories=random.choice(categories[: node_count // 2], query_count).tolist(),
        write_count=round(_WRITES * min(scale, 1)),
    )


def _edges(random: np.random.Generator, node_count: int) -> tuple[Integers, Integers]:
    count = node_count * _EDGES_PER_NODE
    sources = np.sort(random.integers(0, node_count, count))
    block_starts = sources - sources % BLOCK_NODES
    inside = random.integers(block_starts, np.minimum(block_starts + BLOCK_NODES, node_count))
    # Log-uniform ranks: the node of rank r is chosen in proportion to 1/r.
    ranks = (node_count ** random.random(count)).astype(np.int64) - 1
    hubs = random.permutation(node_count)[ranks]
    targets = np.where(random.random(count) < _SHARE_INSIDE_BLOCK, inside, hubs)
    return sources, np.where(targets == sources, (targets + 1) % node_count, targets)


def _clustered_vectors(random: np.random.Generator, count: int) -> Vectors:
    """Like embeddings, and unlike uniform noise, these have few intrinsic dimensions."""
    centres = random.standard_normal((_CLUSTERS, _LATENT_DIMENSION), dtype=np.float32)
    latent = centres[random.integers(0, _CLUSTERS, count)]
    latent += random.standard_normal(latent.shape, dtype=np.float32)
    vectors: Vectors = latent @ random.standard_normal(
        (_LATENT_DIMENSION, DIMENSION), dtype=np.float32
    )
    vectors += random.standard_normal(vectors.shape, dtype=np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors
