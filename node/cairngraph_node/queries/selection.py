"""Finds the nodes that a filter admits.

A node is *settled* if the view sees its latest version. Those are tested as columns.
The rest have changed since, and are fetched from the store and tested one by one.
"""

from collections.abc import AsyncIterator, Sequence
from typing import Final

import numpy as np

from cairngraph.internal.v1.node_service_pb2 import Selection
from cairngraph_core.model.filters import (
    EVERYTHING,
    AllOf,
    AnyOf,
    HasLabel,
    Not,
    Predicate,
    compile_filter,
    paths_of,
)
from cairngraph_core.model.records import NodeRecord
from cairngraph_node.graph.arrays import Mask, Numbers
from cairngraph_node.queries.view import View

_COLUMNS_MAX: Final = 16  # a filter on more paths than this is not worth their memory


class Selector:
    def __init__(self, view: View, selection: Selection, any_label: Sequence[str] = ()) -> None:
        """`any_label` is a hint: the caller wants only nodes that have one of them."""
        self._view = view
        self._nodes = view.graph.nodes
        self._predicate = compile_filter(selection.filter)
        self._hidden_ids = selection.hidden_ids
        self._any_label = set(any_label)
        paths = set(paths_of(self._predicate))
        self._settled_through = view.timestamp if len(paths) <= _COLUMNS_MAX else 0
        self._columns = {p: view.graph.columns.get(p) for p in paths if self._settled_through}

    @property
    def admits_all_in_memory(self) -> bool:
        return (
            self._predicate == EVERYTHING
            and not self._hidden_ids
            and self._view.is_all_in_memory
            and self._nodes.last_changed_at <= self._settled_through
        )

    async def select(self) -> Numbers:
        """Return all the nodes that are admitted."""
        await self.prepare()
        settled, unsettled = self.split()
        if not len(unsettled):
            return settled
        fetched = [number async for number, _ in self.fetch(unsettled)]
        return np.concatenate([settled, np.array(fetched, np.intp)])

    async def prepare(self) -> None:
        """Fill the columns that `split` needs. Whatever changes later is no longer settled."""
        if not self._columns:
            return
        nodes, columns = self._nodes, self._columns.values()
        candidates = self._candidates()
        stale = np.zeros(len(candidates), bool)
        for column in columns:
            column.make_room(nodes.size)
            stale |= column.filled_at[candidates] != nodes.changed_at[candidates]
        async for numbers in self._view.in_slices(candidates[stale].tolist()):
            for number in numbers:
                changed_at = nodes.changed_at.item(number)
                if changed_at <= self._settled_through and (
                    node := self._view.node(nodes.ids[number])
                ):
                    for column in columns:
                        column.fill(number, changed_at, column.path.read(node))

    def split(self) -> tuple[Numbers, Numbers]:
        """Return the settled nodes that are admitted, and the unsettled, as they are just now."""
        settled = self._candidates()
        if len(settled):
            settled = settled[self._test(self._predicate, settled)]
        return settled, self._visible(self._nodes.changed_after(self._settled_through))

    async def fetch(self, unsettled: Numbers) -> AsyncIterator[tuple[int, NodeRecord]]:
        """Yield those that are admitted, as the view sees them."""
        async for numbers in self._view.in_slices(unsettled.tolist()):
            for number in numbers:
                node = self._view.node(self._nodes.ids[number])
                if node and self._predicate.admits(node):
                    yield number, node

    def _candidates(self) -> Numbers:
        """Return the settled nodes that their labels do not rule out."""
        nodes = self._nodes
        terms = self._predicate.terms if isinstance(self._predicate, AllOf) else (self._predicate,)
        required = {term.label for term in terms if isinstance(term, HasLabel)}
        possible = nodes.label_sets_where(
            lambda labels: (
                required.issubset(labels)
                and (not self._any_label or not self._any_label.isdisjoint(labels or ("",)))
            )
        )
        mask = possible.take(nodes.label_set[: nodes.size])
        if nodes.last_changed_at > self._settled_through:
            mask &= nodes.changed_at[: nodes.size] <= self._settled_through
        return self._visible(np.flatnonzero(mask))

    def _visible(self, numbers: Numbers) -> Numbers:
        if not self._view.is_all_in_memory:
            numbers = numbers[self._view.shard_mask[self._nodes.shard[numbers]]]
        if self._hidden_ids:
            numbers = numbers[~np.isin(numbers, self._nodes.find_all(self._hidden_ids))]
        return numbers

    def _test(self, predicate: Predicate, numbers: Numbers) -> Mask:
        match predicate:
            case HasLabel(label):
                having = self._nodes.label_sets_where(lambda labels: label in labels)
                return having[self._nodes.label_set[numbers]]
            case Not(term):
                return ~self._test(term, numbers)
            case AllOf(terms):
                mask = np.ones(len(numbers), bool)
                for term in terms:
                    mask &= self._test(term, numbers)
                return mask
            case AnyOf(terms):
                mask = np.zeros(len(numbers), bool)
                for term in terms:
                    mask |= self._test(term, numbers)
                return mask
            case _:
                return self._columns[predicate.path].test(predicate, numbers)
