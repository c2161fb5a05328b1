"""Algorithms over the whole graph. No run can be answered from an earlier one."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Final, Protocol

import numpy as np

from cairngraph_ops.bench.trials.sample import Sample, WrongAnswer, expect, time_each
from cairngraph_ops.bench.workload import BLOCK_NODES, TOP_K, Floats, Integers, Workload, node_ids

DAMPING: Final = 0.85
TOLERANCE: Final = 1e-4  # FalkorDB's, which cannot be set
NMI_MIN: Final = 0.9

_RANKINGS_PER_RUN: Final = 5
_REFERENCE_ITERATIONS: Final = 60
_SCORE_ERROR_MAX: Final = 0.02


class Ranker(Protocol):
    merges_parallel_edges: bool

    def best_by_pagerank(self) -> Sequence[tuple[str, float]]:
        """The `TOP_K` best ids with their scores, computed afresh."""


class Partitioner(Protocol):
    def communities(self, seed: int) -> Mapping[str, int]:
        """Each node's community, computed afresh."""

    def terms(self) -> list[int]:
        """The Raft term of each group, once all have a leader."""


def pagerank(system: Ranker, workload: Workload, ours: Sample | None) -> Iterator[Sample]:
    scores = _true_pagerank(workload, merging=system.merges_parallel_edges)
    by_id = dict(zip(node_ids(range(len(scores))), scores.tolist(), strict=True))
    best = np.sort(scores)[::-1][:TOP_K].tolist()
    system.best_by_pagerank()
    while True:
        answers, timing = time_each(lambda _: system.best_by_pagerank(), range(_RANKINGS_PER_RUN))
        for answer in answers:
            expect("nodes ranked", len(dict(answer)), TOP_K)
            for (node, score), due in zip(answer, best, strict=True):
                if not np.allclose([by_id[node], due], score, _SCORE_ERROR_MAX, 0):
                    raise WrongAnswer(f"{node} got {score}; it has {by_id[node]}, its place {due}")
        yield Sample(timing.median_milliseconds)


def communities(system: Partitioner, workload: Workload, ours: Sample | None) -> Iterator[Sample]:
    """In the place of recall, a sample has how well the planted blocks were found."""
    ids, blocks = (
        node_ids(range(workload.node_count)),
        np.arange(workload.node_count) // BLOCK_NODES,
    )
    for seed in itertools.count():
        terms = system.terms()
        (found,), timing = time_each(system.communities, [seed])
        expect("Raft terms, which an election raises", system.terms(), terms)
        agreement = mutual_information(blocks, np.array([found[node] for node in ids]))
        if agreement < NMI_MIN and blocks.any():  # the smallest graphs are all one block
            raise WrongAnswer(f"the NMI with the planted blocks is {agreement:.3f}, not {NMI_MIN}")
        yield Sample(timing.seconds[0], agreement)


def mutual_information(one: Integers, other: Integers) -> float:
    """Return the NMI of two labellings: 1 if they are alike, over the mean of their entropies."""

    def entropy(labels: Integers) -> float:
        shares = np.unique(labels, return_counts=True)[1] / len(labels)
        return -math.fsum(shares * np.log(shares))

    apart = entropy(one) + entropy(other)
    return 2 * (1 - entropy(one * (other.max() + 1) + other) / apart) if apart else 1


def _true_pagerank(workload: Workload, *, merging: bool) -> Floats:
    count, sources, targets = workload.node_count, workload.sources, workload.targets
    if merging:
        sources, targets = np.divmod(np.unique(sources * count + targets), count)
    shares = DAMPING / np.bincount(sources)[sources]
    scores = np.full(count, 1 / count)
    for _ in range(_REFERENCE_ITERATIONS):
        scores = np.bincount(targets, scores[sources] * shares, count).astype(float)
        scores += (1 - scores.sum()) / count
    return scores
