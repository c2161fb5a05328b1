"""Puts together the partial aggregates of all the batches."""

from collections.abc import Hashable, Iterator
from typing import Final

from cairngraph.errors import CairnGraphError
from cairngraph_core.cypher import functions
from cairngraph_core.cypher.values import Value, grouping_key, size_of
from cairngraph_core.model import pipelines as pipe
from cairngraph_router.cypher.pipeline import Stage
from cairngraph_router.cypher.pushdown.batches import rows_of, values_of
from cairngraph_router.cypher.pushdown.step import Merger, Shipment
from cairngraph_router.cypher.run import Batch, Row, in_batches

_ENTRY_BYTES: Final = 100  # of a dictionary's entry, or of an accumulator
_OWN_KEYS: Final = frozenset((str, int))


class Groups:
    def __init__(self, stage: Stage, shipment: Shipment) -> None:
        self._stage = stage
        self._shipment = shipment
        self._numbers: dict[Hashable, int] = {}
        self._keys: list[Row] = []
        self._totals = [_Totals(stage, merger) for merger in shipment.mergers or ()]
        if not shipment.kinds:  # there is a group even if there are no rows
            self._number([()])

    async def merge(self, batch: pipe.Batch) -> None:
        run = self._stage.run
        numbers: list[int] = [0]
        if self._shipment.kinds:
            numbers = []
            for keys in in_batches(rows_of(batch, self._shipment, run.graph)):
                numbers += self._number(keys)
                if run.pacer.is_due():
                    await run.pacer.pause()
        for totals, partial in zip(self._totals, batch.partials, strict=True):
            try:
                await totals.merge(numbers, partial)
            except CairnGraphError as error:
                raise run.locate(error, totals.at) from None

    def rows(self) -> Iterator[Batch]:
        results = [totals.results() for totals in self._totals]
        return in_batches((*key, *rest) for key, *rest in zip(self._keys, *results, strict=True))

    def _number(self, keys: Batch) -> list[int]:
        known, numbers = len(self._keys), []
        for key in keys:
            number = self._numbers.setdefault(tuple(map(grouping_key, key)), len(self._keys))
            if number == len(self._keys):
                self._keys.append(key)
            numbers.append(number)
        if fresh := self._keys[known:]:
            overhead = _ENTRY_BYTES * len(fresh) * (1 + len(self._totals))
            self._stage.hold(overhead + size_of(fresh, self._stage.run.memory.limit))
            for totals in self._totals:
                totals.grow(len(fresh))
        return numbers


class _Totals:
    """One aggregation, for every group."""

    def __init__(self, stage: Stage, merger: Merger) -> None:
        function = functions.lookup(merger.call.name)
        assert isinstance(function, functions.Aggregate)
        self.at = merger.call.at
        self._stage = stage
        self._merger = merger
        self._function = function
        self._accumulators: list[functions.Accumulator] = []
        self._seen: set[tuple[int, Hashable]] = set()

    def grow(self, count: int) -> None:
        self._accumulators += [self._function.start() for _ in range(count)]

    async def merge(self, numbers: list[int], partial: pipe.Partial) -> None:
        run, accumulators = self._stage.run, self._accumulators
        for number, state in zip(numbers, partial.states, strict=False):
            accumulators[number].merge(state)
        if not partial.values:
            return
        values = values_of(partial.values, self._merger.kind, run.graph)
        for entries in in_batches(
            zip(map(numbers.__getitem__, partial.groups), values, strict=True)
        ):
            if self._merger.call.distinct:
                entries = self._unseen(entries)
                self._stage.hold(_ENTRY_BYTES * len(entries))
            if self._merger.call.distinct or self._function.keeps_values:
                self._stage.hold(size_of([value for _, value in entries], run.memory.limit))
            for number, value in entries:
                accumulators[number].add(value)
            if run.pacer.is_due():
                await run.pacer.pause()

    def _unseen(self, entries: list[tuple[int, Value]]) -> list[tuple[int, Value]]:
        seen, fresh = self._seen, []
        for entry in entries:
            key = entry if type(entry[1]) in _OWN_KEYS else (entry[0], grouping_key(entry[1]))
            if key not in seen:
                seen.add(key)
                fresh.append(entry)
        return fresh

    def results(self) -> Iterator[Value]:
        try:
            for accumulator in self._accumulators:
                yield accumulator.result()
        except CairnGraphError as error:
            raise self._stage.run.locate(error, self.at) from None
