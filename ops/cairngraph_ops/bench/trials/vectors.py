"""Nearest-neighbour searches, by one client.

An approximate index trades recall for speed, so a speed means nothing without its recall. A peer is
given the least effort that reaches the recall asked of it. CairnGraph has no such setting.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Final, Protocol, runtime_checkable

from cairngraph_ops.bench.trials.sample import Sample, Timing, WrongAnswer, expect, time_each
from cairngraph_ops.bench.workload import QUERY_BATCH_SIZE, TOP_K, Vectors, Workload

Hits = Sequence[tuple[str, float]]  # ids and cosine similarities, best first

RECALL_MIN: Final = 0.95
FILTERED_RECALL_MIN: Final = 0.99

# The last few misses cost an index most of its speed, so "equal" recall leans the peer's way.
_EQUAL_RECALL_SLACK: Final = 0.005
_EFFORTS: Final = (10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 64, 96, 128, 192, 256, 512, 1000)
_FILTERED_QUERIES_MAX: Final = 200
_SCORE_TOLERANCE: Final = 1e-3


@runtime_checkable
class Tunable(Protocol):
    def set_effort(self, candidates: int) -> None:
        """Sets how many candidates a search keeps: HNSW's `ef`."""


class Searcher(Protocol):
    def nearest(self, query: Vectors) -> Hits: ...


class BatchSearcher(Protocol):
    def nearest_many(self, queries: Vectors) -> Callable[[], Sequence[Hits]]:
        """Searches, and returns a function that puts the system's own result into common form."""


class FilteredSearcher(Protocol):
    def nearest_in_category(self, query: Vectors, category: int) -> Hits: ...


class RangeSearcher(Protocol):
    def nearest_up_to(self, query: Vectors, score: float) -> Hits:
        """Among the nodes whose property `score` is no higher."""


class ExpandingSearcher(Protocol):
    def nearest_with_neighbours(self, query: Vectors) -> Mapping[str, Sequence[str]]:
        """For each hit, the distinct ids one outbound edge away."""


def search(system: Searcher, workload: Workload, ours: Sample | None) -> Iterator[Sample]:
    def run() -> Sample:
        answers, timing = time_each(system.nearest, workload.query_vectors)
        return Sample(timing.per_second, recall_of(workload, answers, workload.nearest))

    return _at_recall(RECALL_MIN, system, run)


def search_in_batches(
    system: BatchSearcher, workload: Workload, ours: Sample | None
) -> Iterator[Sample]:
    queries = workload.query_vectors
    batches = queries.reshape(-1, QUERY_BATCH_SIZE, queries.shape[1])

    def run() -> Sample:
        results, timing = time_each(system.nearest_many, batches)
        answers = [hits for result in results for hits in result()]
        recall = recall_of(workload, answers, workload.nearest)
        return Sample(timing.per_second * QUERY_BATCH_SIZE, recall)

    to_equal = ours.recall - _EQUAL_RECALL_SLACK if ours and ours.recall else 0
    return _at_recall(max(RECALL_MIN, to_equal), system, run)


def search_with_filter(
    system: FilteredSearcher, workload: Workload, ours: Sample | None
) -> Iterator[Sample]:
    requests = list(zip(workload.query_vectors, workload.query_categories, strict=True))

    def run() -> Sample:
        answers, timing = time_each(
            lambda request: system.nearest_in_category(*request), requests[:_FILTERED_QUERIES_MAX]
        )
        return _latency(timing, recall_of(workload, answers, workload.nearest_in_category))

    # A filtered walk of an HNSW graph may never reach the recall that an exact scan is held to.
    return _at_recall(RECALL_MIN if ours else FILTERED_RECALL_MIN, system, run)


def search_among(
    share: float, recall_min: float, system: RangeSearcher, workload: Workload, ours: Sample | None
) -> Iterator[Sample]:
    """Searches with a filter that admits `share` of the vectors."""
    queries, score = workload.query_vectors[:_FILTERED_QUERIES_MAX], workload.score_admitting(share)
    exact = workload.nearest_up_to(queries, score)

    def run() -> Sample:
        answers, timing = time_each(lambda query: system.nearest_up_to(query, score), queries)
        return _latency(timing, recall_of(workload, answers, exact))

    return _at_recall(recall_min, system, run)


def search_then_hop(
    system: ExpandingSearcher, workload: Workload, ours: Sample | None
) -> Iterator[Sample]:
    def run() -> Sample:
        answers, timing = time_each(system.nearest_with_neighbours, workload.query_vectors)
        for answer in answers:
            expect("number of hits", len(answer), TOP_K)
            for hit, neighbours in answer.items():
                expect(f"neighbours of {hit}", sorted(neighbours), workload.reach(hit, 1))
        return _latency(timing, _share_found([set(answer) for answer in answers], workload.nearest))

    return _at_recall(RECALL_MIN, system, run)


def recall_of(workload: Workload, answers: Sequence[Hits], exact: Sequence[set[str]]) -> float:
    """Checks the scores of the answers to the first queries, and returns their recall."""
    for query, hits in zip(workload.query_vectors, answers, strict=False):
        if len(hits) > TOP_K:
            raise WrongAnswer(f"got {len(hits)} hits, expected at most {TOP_K}")
        for hit, score in hits:
            similarity = workload.similarity(hit, query)
            if abs(score - similarity) > _SCORE_TOLERANCE:
                raise WrongAnswer(f"score of {hit}: got {score:.4f}, expected {similarity:.4f}")
    return _share_found([{hit for hit, _ in hits} for hits in answers], exact)


def _share_found(found: Sequence[set[str]], exact: Sequence[set[str]]) -> float:
    pairs = list(zip(found, exact, strict=False))
    return sum(len(got & wanted) for got, wanted in pairs) / sum(len(wanted) for _, wanted in pairs)


def _latency(timing: Timing, recall: float) -> Sample:
    return Sample(timing.median_milliseconds, recall)


def _at_recall(minimum: float, system: object, run: Callable[[], Sample]) -> Iterator[Sample]:
    """Tunes the system, which also warms it up, and then yields runs that reach the recall."""
    if isinstance(system, Tunable):
        for effort in _EFFORTS:
            system.set_effort(effort)
            if (run().recall or 0) >= minimum:
                break
    else:
        run()
    while True:
        sample = run()
        if (sample.recall or 0) < minimum:
            raise WrongAnswer(f"recall is {sample.recall:.3f}, expected at least {minimum:.3f}")
        yield sample
