"""Finds the rows of an edge table by one of their ends."""

from typing import Final

import numpy as np

from cairngraph_node.graph.arrays import Numbers, with_room

_TAIL_MAX_ROWS: Final = 2048
_TAIL_MAX_SCANS: Final = 64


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
        if self._tail_size > _TAIL_MAX_ROWS or self._tail_scans > _TAIL_MAX_SCANS:
            self._merge()
        known = np.minimum(nodes, len(self._offsets) - 2)
        stops = self._offsets[known + 1]
        counts = stops - self._offsets[known]
        ends = counts.cumsum()
        places = (stops - ends).repeat(counts)
        places += np.arange(len(places))
        rows: Numbers = self._rows[places]
        if not self._tail_size:
            return rows
        self._tail_scans += 1
        tail = self._tail[: self._tail_size]
        return np.concatenate([rows, tail[np.isin(tail[:, 0], nodes), 1]])

    def _merge(self) -> None:
        tail = self._tail[: self._tail_size]
        nodes, rows = tail[tail[:, 0].argsort(kind="stable")].T
        size = max(len(self._offsets), int(nodes[-1]) + 3)
        offsets = np.pad(self._offsets, (0, size - len(self._offsets)), mode="edge")
        self._rows = np.insert(self._rows, offsets[nodes + 1], rows)
        offsets[1:] += np.bincount(nodes, minlength=size - 1).cumsum()
        self._offsets = offsets
        self._clear_tail()
