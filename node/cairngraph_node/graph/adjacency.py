"""Finds the rows of an edge table by one of their ends."""

from typing import Final

import numpy as np

from cairngraph_node.graph.arrays import Numbers, with_room

_TAIL_MAX_ROWS: Final = 2048
_TAIL_MAX_SCANS: Final = 64


class Spans:
    """For each of some nodes, a run of `counts` items that ends before `stops`."""

    __slots__ = ("_counts", "_items", "_stops", "ends", "total")

    def __init__(self, items: Numbers, stops: Numbers, counts: Numbers) -> None:
        self._items = items
        self._stops = stops
        self._counts = counts
        self.ends = counts.cumsum()  # of each run, once they are laid end to end
        self.total: int = self.ends.item(-1) if len(counts) else 0

    def first(self, count: int) -> "Spans":
        return Spans(self._items, self._stops[:count], self._counts[:count])

    def rows(self) -> Numbers:
        places = (self._stops - self.ends).repeat(self._counts)
        places += np.arange(self.total)
        rows: Numbers = self._items.take(places)
        return rows

    def origins(self) -> Numbers:
        """Return, for each of `rows`, the place of its node among those that were asked about."""
        return np.arange(len(self._counts)).repeat(self._counts)


class Adjacency:
    """Rows sorted by node, and a tail of recent ones that readers merge in when that pays."""

    def __init__(self) -> None:
        self._rows = np.zeros(0, np.int32)
        self._offsets = np.zeros(2, np.int64)  # the last node stands for all later ones: no rows
        self._clear_tail()

    def _clear_tail(self) -> None:
        self._tail = np.zeros((0, 2), np.int32)  # node and row
        self._tail_size = 0
        self._tail_scans = 0

    def add(self, nodes: Numbers, rows: Numbers) -> None:
        start, self._tail_size = self._tail_size, self._tail_size + len(rows)
        self._tail = with_room(self._tail, self._tail_size)
        self._tail[start : self._tail_size, 0] = nodes
        self._tail[start : self._tail_size, 1] = rows

    def rows_of(self, nodes: Numbers) -> Numbers:
        found = [spans.rows() for spans in self.spans_of(nodes)]
        return found[0] if len(found) == 1 else np.concatenate(found)

    def spans_of(self, nodes: Numbers) -> list[Spans]:
        """Return where the nodes' rows are: among the sorted ones, and perhaps in the tail."""
        if self._tail_size > _TAIL_MAX_ROWS or self._tail_scans > _TAIL_MAX_SCANS:
            self._merge()
        known = np.minimum(nodes, len(self._offsets) - 2)
        stops = self._offsets[1:].take(known)
        found = [Spans(self._rows, stops, stops - self._offsets.take(known))]
        if self._tail_size:
            self._tail_scans += 1
            owners, rows = self._sorted_tail()
            stops = owners.searchsorted(nodes, "right")
            if (spans := Spans(rows, stops, stops - owners.searchsorted(nodes))).total:
                found.append(spans)
        return found

    def _sorted_tail(self) -> tuple[Numbers, Numbers]:
        tail = self._tail[: self._tail_size]
        tail[:] = tail[tail[:, 0].argsort(kind="stable")]  # which is quick the next time
        return tail[:, 0].copy(), tail[:, 1].copy()

    def _merge(self) -> None:
        nodes, rows = self._sorted_tail()
        size = max(len(self._offsets), int(nodes[-1]) + 3)
        offsets = np.pad(self._offsets, (0, size - len(self._offsets)), mode="edge")
        self._rows = np.insert(self._rows, offsets[nodes + 1], rows)
        offsets[1:] += np.bincount(nodes, minlength=size - 1).cumsum()
        self._offsets = offsets
        self._clear_tail()
