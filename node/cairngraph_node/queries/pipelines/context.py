"""What the steps of one call share."""

from collections.abc import Hashable
from typing import Any, Final

import msgspec

from cairngraph_node.graph.arrays import Numbers
from cairngraph_node.queries.pipelines.tables import Table
from cairngraph_node.queries.view import View

_ROWS_BETWEEN_PAUSES: Final = 16_000


class Task(msgspec.Struct):
    """Rows that are about to enter a step."""

    step: int
    table: Table
    cursor: int = 0  # how far the step has got with them, in its own terms
    shard: int = 0  # the one to scan, if the step is the source


class Context(msgspec.Struct):
    view: View
    constants: list[Any]
    pending: list[Task] = []  # the last is next
    live: tuple[int, ...] = ()  # the columns that the current step must pass on
    room_bytes: int = 0  # the most that the results of one of its operators may take
    passed: int = 0  # rows that have got by the `Limit`
    may_have_chunks: bool = False  # so the search is left to the router
    scanned: Numbers | None = None  # a large scan's nodes, in order of slot
    members: dict[int, set[Hashable]] = {}  # of the lists in `constants`
    _rows_since_pause: int = 0

    def is_due_a_pause(self, rows: int) -> bool:
        self._rows_since_pause += rows
        if self._rows_since_pause < _ROWS_BETWEEN_PAUSES:
            return False
        self._rows_since_pause = 0
        return True
