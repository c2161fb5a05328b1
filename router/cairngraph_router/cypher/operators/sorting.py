"""ORDER BY. Rows are sorted in short runs that are then merged, so that no one sort takes long."""

import heapq
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any, Final, TypeAlias

from cairngraph_core.cypher.values import Value, order_key, size_of
from cairngraph_router.cypher import plan as p
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.expressions import Evaluator, apply, compile_expression
from cairngraph_router.cypher.operators.rows import Bounds
from cairngraph_router.cypher.pipeline import Operator, Stage, operator
from cairngraph_router.cypher.run import Batch, Batches, Row, Run, in_batches

_Entry: TypeAlias = tuple[tuple[Any, ...], Row, int]  # its key, and the bytes held for it
_Key: TypeAlias = tuple[Evaluator, Callable[[Value], Any]]

_RUN_ROWS: Final = 4000
_KEY_BYTES: Final = 120
_KEY_OF: Final = itemgetter(0)


@operator(p.Sort)
def _sort(step: p.Sort, columns: p.Columns) -> Operator:
    origin = [s.SortKey(s.Variable(name), False) for name in p.origin_of(columns)]
    keys: list[_Key] = [
        (compile_expression(key.expression, columns), _descending if key.descending else order_key)
        for key in (*origin, *step.keys)
    ]
    return partial(_Sort, keys, Bounds(step.then) if step.then and not origin else None)


class _Sort(Stage):
    def __init__(self, keys: list[_Key], top: Bounds | None, run: Run, start: Batch) -> None:
        super().__init__(run, start)
        self._keys = keys
        self._top = top
        self._runs: list[list[_Entry]] = []
        self._unsorted: list[_Entry] = []

    async def take(self, rows: Batch) -> Batches:
        run, columns, size = self.run, [], 0
        wanted = (await self._top.evaluate(run)).stop if self._top else _RUN_ROWS
        for evaluate, key_of in self._keys:
            values = await evaluate(run, rows)
            size += _KEY_BYTES * len(rows) + (own := size_of(values, run.memory.limit))
            run.memory.use(own)
            columns.append(await apply(run, key_of, zip(values), -1))
        each = (size + size_of(rows, run.memory.limit, shared=True)) // len(rows)
        self.hold(each * len(rows))
        keys = zip(*columns, strict=True)
        self._unsorted += [(key, row, each) for key, row in zip(keys, rows, strict=True)]
        if wanted < _RUN_ROWS:
            self._unsorted.sort(key=_KEY_OF)
            self.hold(-sum([entry[2] for entry in self._unsorted[wanted:]]))
            del self._unsorted[wanted:]
        elif len(self._unsorted) >= _RUN_ROWS:
            self._end_run()
        yield []

    async def finish(self) -> Batches:
        self._end_run()
        for entries in in_batches(heapq.merge(*map(_drained, self._runs), key=_KEY_OF)):
            self.hold(-sum([entry[2] for entry in entries]))
            yield [entry[1] for entry in entries]

    def _end_run(self) -> None:
        self._runs.append(sorted(self._unsorted, key=_KEY_OF))
        self._unsorted = []


def _drained(entries: list[_Entry]) -> Iterator[_Entry]:
    """Yield entries and let go of them, since later steps load records into their rows."""
    entries.reverse()
    while entries:
        yield entries.pop()


class _Reversed:
    __slots__ = ("key",)

    def __init__(self, key: tuple[Any, ...]) -> None:
        self.key = key

    def __eq__(self, other: Any) -> bool:
        return bool(self.key == other.key)

    def __lt__(self, other: "_Reversed") -> bool:
        return other.key < self.key


def _descending(value: Value) -> tuple[int, Any]:
    key = order_key(value)
    is_number = type(value) in (int, float) and value == value
    return -key[0], -value if is_number else _Reversed(key)
