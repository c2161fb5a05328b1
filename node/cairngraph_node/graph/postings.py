"""A segment of a text index: for some versions of nodes, which of them has each term how often.

A segment never changes. A term is known by its 64-bit hash, so there is no vocabulary to grow.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from cairngraph_node.graph.arrays import Mask, Numbers


class Postings(NamedTuple):
    """Row `i` says that the member at `places[i]` has `terms[i]`, `counts[i]` times."""

    terms: Numbers
    places: Numbers
    counts: Numbers

    def take(self, rows: Numbers | Mask) -> "Postings":
        return Postings(self.terms[rows], self.places[rows], self.counts[rows])


class Members(NamedTuple):
    numbers: Numbers
    changed_at: Numbers  # which version of the node it is
    words: Numbers


def hash_terms(terms: Sequence[str]) -> Numbers:
    return np.fromiter(map(hash, terms), np.int64, len(terms))


@dataclass(frozen=True, slots=True, eq=False)
class Segment:
    members: Members
    _terms: Numbers  # ascending
    _starts: Numbers  # where the postings of each term start, and then where the last end
    _places: Numbers
    _counts: Numbers

    @classmethod
    def of(cls, numbers: Numbers, changed_at: Numbers, texts: Sequence[Counter[str]]) -> Self:
        postings = Postings(
            hash_terms(list(chain.from_iterable(texts))),
            np.repeat(np.arange(len(texts)), [len(terms) for terms in texts]),
            np.fromiter(chain.from_iterable(terms.values() for terms in texts), np.int64),
        )
        words = np.array([terms.total() for terms in texts], np.int32)
        return cls._sorted(Members(numbers.astype(np.int32), changed_at, words), postings)

    @classmethod
    def merged(cls, parts: Sequence[tuple["Segment", Mask]]) -> Self:
        """Return one segment of the members that are marked in each of several."""
        members, postings, first_place = [], [], 0
        for segment, kept in parts:
            terms = np.repeat(segment._terms, np.diff(segment._starts))
            places = (first_place + np.cumsum(kept) - 1)[segment._places]
            postings.append(Postings(terms, places, segment._counts).take(kept[segment._places]))
            members.append([column[kept] for column in segment.members])
            first_place += int(np.count_nonzero(kept))
        return cls._sorted(
            Members(*map(np.concatenate, zip(*members, strict=True))),
            Postings(*map(np.concatenate, zip(*postings, strict=True))),
        )

    @classmethod
    def _sorted(cls, members: Members, postings: Postings) -> Self:
        # A stable sort merges runs that are in order already, in linear time.
        terms, places, counts = postings.take(postings.terms.argsort(kind="stable"))
        is_edge = np.ones(len(terms) + 1, bool)
        np.not_equal(terms[1:], terms[:-1], out=is_edge[1:-1])
        starts = np.flatnonzero(is_edge).astype(np.int32)
        counts = np.minimum(counts, np.iinfo(np.uint16).max).astype(np.uint16)
        return cls(members, terms[starts[:-1]], starts, places.astype(np.int32), counts)

    def __len__(self) -> int:
        """Return the number of its postings."""
        return len(self._places)

    @property
    def size_bytes(self) -> int:
        arrays = (*self.members, self._terms, self._starts, self._places, self._counts)
        return sum(array.nbytes for array in arrays)

    def find(self, hashes: Numbers, among: Mask) -> Postings:
        """Return the postings of some members, in order of `hashes`, which `terms` indexes."""
        starts, stops = self._spans(hashes)
        sizes = stops - starts
        rows = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        terms, places = np.repeat(np.arange(len(hashes)), sizes), self._places[rows]
        return Postings(terms, places, self._counts[rows]).take(among[places])

    def having_all(self, hashes: Numbers, among: Mask) -> Numbers:
        """Return the places of those of some members that have every one of these terms."""
        starts, stops = self._spans(hashes)
        if (starts == stops).any():
            return np.zeros(0, np.intp)
        return np.flatnonzero(np.bincount(self.find(hashes, among).places) == len(hashes))

    def _spans(self, hashes: Numbers) -> tuple[Numbers, Numbers]:
        """Return where the postings of each term start and stop."""
        first, last = self._terms.searchsorted(hashes), self._terms.searchsorted(hashes, "right")
        return self._starts[first], self._starts[last]
