"""DISTINCT and aggregation."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final

from cairngraph.errors import CairnGraphError
from cairngraph_core.cypher import functions
from cairngraph_core.cypher.values import Node, Relationship, Value, grouping_key, size_of
from cairngraph_router.cypher import plan as p
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.expressions import Evaluator, apply, compile_expression, evaluate_all
from cairngraph_router.cypher.pipeline import Operator, Stage, operator
from cairngraph_router.cypher.run import Batch, Batches, Row, Run, in_batches

OWN_KEYS: Final = frozenset((str, int, type(None), Node, Relationship))
_ENTRY_BYTES: Final = 100  # of a dictionary's entry, or of an accumulator


async def keys_of(run: Run, rows: Batch) -> Sequence[Hashable]:
    """Return keys that are equal for the rows that DISTINCT takes for one."""
    if OWN_KEYS.issuperset([type(value) for row in rows for value in row]):
        return rows
    run.memory.use_for(rows)
    return await apply(run, lambda *row: tuple(map(grouping_key, row)), rows, -1)


@operator(p.Distinct)
def _distinct(step: p.Distinct, columns: p.Columns) -> Operator:
    return _Distinct


class _Distinct(Stage):
    def __init__(self, run: Run, start: Batch) -> None:
        super().__init__(run, start)
        self._seen: set[Hashable] = set()

    async def take(self, rows: Batch) -> Batches:
        seen, fresh = self._seen, []
        for key, row in zip(await keys_of(self.run, rows), rows, strict=True):
            if key not in seen:
                seen.add(key)
                fresh.append(row)
        self.hold(size_of(fresh, self.run.memory.limit))
        yield fresh


@dataclass(frozen=True, slots=True)
class _Call:
    function: functions.Aggregate
    arguments: list[Evaluator]
    distinct: bool
    at: int


@operator(p.Aggregate)
def _aggregate(step: p.Aggregate, columns: p.Columns) -> Operator:
    keys = [*map(s.Variable, p.origin_of(columns)), *(key.expression for key in step.keys)]
    calls = []
    for call in (aggregation.call for aggregation in step.aggregations):
        function = functions.lookup(call.name)
        assert isinstance(function, functions.Aggregate)
        arguments = [compile_expression(x, columns) for x in call.arguments or [s.Literal(1)]]
        calls.append(_Call(function, arguments, call.distinct, call.at))
    return partial(_Aggregate, [compile_expression(x, columns) for x in keys], not step.keys, calls)


class _Aggregate(Stage):
    def __init__(
        self, keys: list[Evaluator], always: bool, calls: list[_Call], run: Run, start: Batch
    ) -> None:
        """If it gives a row `always`, there is a group for each row of `start`: () or (origin,)."""
        super().__init__(run, start)
        self._keys = keys
        self._calls = calls
        self._numbers: dict[Hashable, int] = {}  # of the groups, by key
        self._groups: list[Row] = []
        self._accumulators: list[list[functions.Accumulator]] = [[] for _ in calls]
        self._seen: list[set[Hashable]] = [set() for _ in calls]  # group numbers and values
        if always:
            groups = [row[: len(keys)] for row in start]
            self._number(groups, groups)

    async def take(self, rows: Batch) -> Batches:
        run = self.run
        groups = await evaluate_all(run, self._keys, rows)
        keys = await keys_of(run, groups)
        inputs = []
        for call in self._calls:
            arguments = await evaluate_all(run, call.arguments, rows)
            inputs.append((arguments, await keys_of(run, arguments) if call.distinct else None))
        numbers = self._number(keys, groups)
        for index, (arguments, identities) in enumerate(inputs):
            try:
                await self._add(index, numbers, arguments, identities)
            except CairnGraphError as error:
                raise run.locate(error, self._calls[index].at) from None
        yield []

    async def finish(self) -> Batches:
        self._numbers.clear()
        for numbers in in_batches(range(len(self._groups))):
            results = [
                await apply(self.run, _result, [(accumulators[n],) for n in numbers], call.at)
                for call, accumulators in zip(self._calls, self._accumulators, strict=True)
            ]
            rows = zip(numbers, *results, strict=True)
            yield [(*self._groups[number], *(box[0] for box in boxes)) for number, *boxes in rows]

    def _number(self, keys: Sequence[Hashable], groups: Batch) -> list[int]:
        known, numbers = len(self._groups), self._numbers
        for key, group in zip(keys, groups, strict=True):
            if key not in numbers:
                numbers[key] = len(self._groups)
                self._groups.append(group)
        if fresh := self._groups[known:]:
            overhead = _ENTRY_BYTES * len(fresh) * (1 + len(self._calls))
            self.hold(overhead + size_of(fresh, self.run.memory.limit))
            for call, accumulators in zip(self._calls, self._accumulators, strict=True):
                accumulators += [call.function.start() for _ in fresh]
        return [numbers[key] for key in keys]

    async def _add(
        self, index: int, numbers: list[int], calls: Batch, identities: Sequence[Hashable] | None
    ) -> None:
        accumulators, pacer = self._accumulators[index], self.run.pacer
        entries = [each for each in zip(numbers, calls, strict=True) if each[1][0] is not None]
        if identities is not None:
            entries = list(self._unseen(index, numbers, calls, identities))
            self.hold(_ENTRY_BYTES * len(entries))
        if identities is not None or self._calls[index].function.keeps_values:
            self.hold(size_of([[call[0] for _, call in entries]], self.run.memory.limit))
        for number, arguments in entries:
            accumulators[number].add(*arguments)
            if pacer.is_due():
                await pacer.pause()

    def _unseen(
        self, index: int, numbers: list[int], calls: Batch, identities: Sequence[Hashable]
    ) -> Iterator[tuple[int, Row]]:
        seen = self._seen[index]
        for number, arguments, identity in zip(numbers, calls, identities, strict=True):
            if arguments[0] is not None and (number, identity) not in seen:
                seen.add((number, identity))
                yield number, arguments


def _result(accumulator: functions.Accumulator) -> tuple[Value]:
    """In a box, so that it is not counted again: what it holds was counted when it was added."""
    return (accumulator.result(),)
