"""Text search by BM25.

A score depends only on the node, the query and the statistics. Those are whole numbers, counted
over exactly the nodes that the search covers at its time, and a node's terms are summed in the
query's order. So neither the shards nor the order of writes can change a score by a bit.
"""

import heapq
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from math import log1p
from typing import Final

import numpy as np
from numpy.typing import NDArray

from cairngraph.internal.v1.node_service_pb2 import (
    MatchPhrasesRequest,
    MatchPhrasesResponse,
    SearchTextRequest,
    SearchTextResponse,
)
from cairngraph.internal.v1.text_pb2 import TextStatistics
from cairngraph_core.model.records import NodeRecord, decode_node
from cairngraph_node.graph.arrays import Mask, Numbers, Objects, objects_of
from cairngraph_node.graph.postings import Segment, hash_terms
from cairngraph_node.graph.texts import TextIndex
from cairngraph_node.queries.selection import Selector
from cairngraph_node.queries.view import View

_SATURATION: Final = 1.2  # BM25's k1
_LENGTH_WEIGHT: Final = 0.75  # BM25's b
_WORDS_BETWEEN_PAUSES: Final = 20_000
_NODE_COST_WORDS: Final = 20  # reading even an empty node takes as long as this many words
_POSTINGS_BETWEEN_PAUSES: Final = 200_000


@dataclass(frozen=True, slots=True)
class _Part:
    """A segment, as one search sees it."""

    segment: Segment
    covered: Mask  # by member
    admitted: Mask  # by member; these are covered too
    ids: Objects  # by the number of a member


async def search_text(view: View, request: SearchTextRequest) -> SearchTextResponse:
    index = view.graph.text
    parts = await _parts(view, index, request)
    terms = [term for reading in index.readings(request.text) for term in reading]
    if request.HasField("statistics"):
        statistics = request.statistics
    else:
        statistics = await _count(view, parts, terms)
    hits = await _rank(view, parts, terms, statistics, request.k) if statistics.nodes else []
    return SearchTextResponse(
        statistics=statistics,
        ids=[node_id for _, node_id in hits],
        scores=[-negated for negated, _ in hits],
    )


async def match_phrases(view: View, request: MatchPhrasesRequest) -> MatchPhrasesResponse:
    index, response = view.graph.text, MatchPhrasesResponse()
    selected = SearchTextRequest(covered=request.selection, own_nodes=request.own_nodes)
    parts = [part for part in await _parts(view, index, selected) if part.covered.any()]
    for phrase in request.phrases:
        ids: list[str] = []
        readings = [hash_terms(terms) for terms in index.readings(phrase) if terms]
        async for part in _in_turns(view, parts):
            for hashes in readings:
                places = part.segment.having_all(hashes, part.covered)[: request.limit - len(ids)]
                ids += part.ids[part.segment.members.numbers[places]].tolist()
        response.counts.append(len(ids))
        response.ids.extend(ids)
        await view.pause()
    return response


async def _parts(view: View, index: TextIndex, request: SearchTextRequest) -> list[_Part]:
    nodes, covering = view.graph.nodes, Selector(view, request.covered)
    await covering.prepare()
    await _catch_up(view, index, covering.split()[0])
    chosen = None
    if request.HasField("admitted"):
        chosen = await Selector(view, request.admitted).select()
    # Nothing is awaited from here until the segments are marked, so that no node is seen twice.
    settled, unsettled = covering.split()
    covered = np.zeros(nodes.size, bool)
    covered[settled] = True
    admitted = np.full(nodes.size, chosen is None)
    if chosen is not None:
        admitted[chosen] = True
    parts = []
    for segment, latest in index.current():
        seen = latest & covered.take(segment.members.numbers)
        parts.append(_Part(segment, seen, seen & admitted.take(segment.members.numbers), nodes.ids))

    async def unindexed() -> AsyncIterator[tuple[str, NodeRecord, bool]]:
        async for number, node in covering.fetch(unsettled):
            yield nodes.ids[number], node, admitted[number]
        for own in request.own_nodes:
            yield own.id, decode_node(own.record), own.admitted

    rows, work = [], 0
    async for node_id, node, is_admitted in unindexed():
        if terms := index.terms_of(node):
            rows.append((node_id, terms, is_admitted))
        if (work := work + _NODE_COST_WORDS + terms.total()) >= _WORDS_BETWEEN_PAUSES:
            parts.append(_passing_part(rows))
            rows, work = [], 0
            await view.pause()
    return [*parts, _passing_part(rows)] if rows else parts


def _passing_part(rows: Sequence[tuple[str, Counter[str], bool]]) -> _Part:
    """Index, for one search, versions that are not the latest committed ones."""
    places = np.arange(len(rows))
    return _Part(
        Segment.of(places, np.zeros_like(places), [terms for _, terms, _ in rows]),
        np.ones(len(rows), bool),
        np.array([is_admitted for *_, is_admitted in rows], bool),
        objects_of([node_id for node_id, *_ in rows]),
    )


async def _catch_up(view: View, index: TextIndex, numbers: Numbers) -> None:
    """Add what the index lacks of these nodes. Searches that do so at once share the work."""
    pending, most = index.lacking(numbers), _WORDS_BETWEEN_PAUSES // _NODE_COST_WORDS
    while len(pending):
        some, texts, work = index.lacking(pending[:most]), [], 0
        for number in some.tolist():
            node = view.latest_node_at(number)
            texts.append(index.terms_of(node) if node else Counter[str]())
            if (work := work + _NODE_COST_WORDS + texts[-1].total()) >= _WORDS_BETWEEN_PAUSES:
                break
        index.add(some[: len(texts)], texts)
        if len(texts) == len(some):
            pending = pending[most:]
        if len(pending):
            await view.pause()


async def _in_turns(view: View, parts: list[_Part]) -> AsyncIterator[_Part]:
    work = 0
    for part in parts:
        if part.covered.any():
            if work >= _POSTINGS_BETWEEN_PAUSES:
                work = 0
                await view.pause()
            work += len(part.segment)
            yield part


async def _count(view: View, parts: list[_Part], terms: list[str]) -> TextStatistics:
    statistics, hashes = TextStatistics(), hash_terms(terms)
    nodes_with = np.zeros(len(terms), np.int64)
    async for part in _in_turns(view, parts):
        statistics.nodes += int(np.count_nonzero(part.covered))
        statistics.words += int(part.segment.members.words[part.covered].sum(dtype=np.int64))
        found = part.segment.find(hashes, part.covered)
        nodes_with += np.bincount(found.terms, minlength=len(terms))
    statistics.nodes_with.update(zip(terms, nodes_with.tolist(), strict=True))
    return statistics


async def _rank(
    view: View, parts: list[_Part], terms: list[str], statistics: TextStatistics, k: int
) -> list[tuple[float, str]]:
    """Return the best, as negated scores with ids."""
    hashes, mean_words = hash_terms(terms), statistics.words / statistics.nodes
    having = [statistics.nodes_with.get(term, 0) for term in terms]
    rarities = np.array([log1p((statistics.nodes - n + 0.5) / (n + 0.5)) for n in having])
    hits: list[tuple[float, str]] = []
    async for part in _in_turns(view, parts if k else []):
        found = part.segment.find(hashes, part.admitted)
        lengths = part.segment.members.words[found.places] / mean_words
        damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * lengths)
        weights = rarities[found.terms] * found.counts / (found.counts + damping)
        scores = np.bincount(found.places, weights * (_SATURATION + 1)).astype(np.float32)
        hits = sorted(hits + _best(part, scores, k))[:k]
    return hits


def _best(part: _Part, scores: NDArray[np.float32], k: int) -> list[tuple[float, str]]:
    places = np.flatnonzero(scores)
    if len(places) > k:  # all that tie for the last place stay, and their ids decide
        places = places[scores[places] >= np.partition(scores[places], -k)[-k]]
    ids = part.ids[part.segment.members.numbers[places]]
    return heapq.nsmallest(k, zip((-scores[places]).tolist(), ids.tolist(), strict=True))
