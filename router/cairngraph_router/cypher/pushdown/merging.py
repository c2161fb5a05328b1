"""Puts together the partial aggregates of all the batches."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, count, filterfalse
from typing import Final

from cairngraph.errors import CairnGraphError
from cairngraph_core.cypher import functions
from cairngraph_core.cypher.functions.aggregates import Collect
from cairngraph_core.cypher.values import Value, grouping_key, size_of
from cairngraph_core.model import pipelines as pipe
from cairngraph_router.cypher.operators.grouping import OWN_KEYS
from cairngraph_router.cypher.pipeline import Stage
from cairngraph_router.cypher.pushdown.batches import rows_of, values_of
from cairngraph_router.cypher.pushdown.step import Merger, Shipment
from cairngraph_router.cypher.run import BATCH_ROWS, Batch, Row, in_batches

_ENTRY_BYTES: Final = 100  # of a dictionary's entry, or of an accumulator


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
        identities: Sequence[Hashable] = keys
        if not OWN_KEYS.issuperset(map(type, chain.from_iterable(keys))):
            identities = [tuple(map(grouping_key, key)) for key in keys]
        numbers = self._numbers
        pairs = zip(identities, keys, strict=True)
        if fresh := {identity: key for identity, key in pairs if identity not in numbers}:
            overhead = _ENTRY_BYTES * len(fresh) * (1 + len(self._totals))
            self._stage.hold(overhead + size_of([*fresh.values()], self._stage.run.memory.limit))
            numbers.update(zip(fresh, count(len(numbers))))
            self._keys += fresh.values()
            for totals in self._totals:
                totals.grow(len(fresh))
        return list(map(numbers.__getitem__, identities))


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
        self._seen: defaultdict[int, set[Hashable]] = defaultdict(set)  # by group

    def grow(self, groups: int) -> None:
        self._accumulators += [self._function.start() for _ in range(groups)]

    async def merge(self, numbers: list[int], partial: pipe.Partial) -> None:
        run, accumulators = self._stage.run, self._accumulators
        is_distinct = self._merger.call.distinct
        for number, state in zip(numbers, partial.states, strict=False):
            accumulators[number].merge(state)
        for start in range(0, len(partial.values), BATCH_ROWS):
            some = slice(start, start + BATCH_ROWS)
            values = values_of(partial.values[some], self._merger.kind, run.graph)
            has_own_keys = OWN_KEYS.issuperset(map(type, values))
            added: list[Value] = []
            for group, own in _by_group(partial.groups[some], values).items():
                number = numbers[group]
                fresh = self._unseen(number, own, has_own_keys) if is_distinct else own
                if isinstance(accumulator := accumulators[number], Collect):
                    accumulator.merge(fresh)
                else:
                    for value in fresh:
                        accumulator.add(value)
                added += fresh
            if is_distinct or self._function.keeps_values:
                entries_bytes = _ENTRY_BYTES * len(added) if is_distinct else 0
                self._stage.hold(size_of(added, run.memory.limit) + entries_bytes)
            if run.pacer.is_due():
                await run.pacer.pause()

    def _unseen(self, number: int, values: list[Value], are_keys: bool) -> list[Value]:
        seen = self._seen[number]
        if are_keys:
            fresh = list(filterfalse(seen.__contains__, dict.fromkeys(values)))
            seen.update(fresh)
            return fresh
        by_key = dict(zip(map(grouping_key, values), values, strict=True))
        fresh = [value for key, value in by_key.items() if key not in seen]
        seen.update(by_key)
        return fresh

    def results(self) -> Iterator[Value]:
        try:
            for accumulator in self._accumulators:
                yield accumulator.result()
        except CairnGraphError as error:
            raise self._stage.run.locate(error, self.at) from None


def _by_group(groups: list[int], values: list[Value]) -> dict[int, list[Value]]:
    if groups.count(groups[0]) == len(groups):
        return {groups[0]: values}
    found: dict[int, list[Value]] = defaultdict(list)
    for group, value in zip(groups, values, strict=True):
        found[group].append(value)
    return found
