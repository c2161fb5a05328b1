"""Partial aggregation of one chunk.

Values that Cypher takes for one may fall in different groups here, since the router merges groups
anyway. Values that it tells apart never share one.
"""

from collections.abc import Hashable
from typing import Any, Final

import msgspec
import numpy as np

from cairngraph_core.cypher.values import grouping_key, order_key
from cairngraph_core.model.pipelines import Aggregation, Batch, Group, Partial, Reduction
from cairngraph_node.graph.arrays import Numbers
from cairngraph_node.graph.tenants import Graph
from cairngraph_node.graph.values import EXACT_MAX, FLOAT, INTEGER, NULL, Values
from cairngraph_node.queries.pipelines.tables import (
    Column,
    Entities,
    Table,
    Truths,
    is_numeric,
    items_of,
    nulls_of,
)

_NULL_BITS: Final = -1  # a NaN that no arithmetic makes
_DENSE_SPAN_PER_ROW: Final = 4


class _Groups(msgspec.Struct):
    """Numbered in the order in which they first appear."""

    of_rows: Numbers
    first_rows: Numbers


def group(step: Group, table: Table, graph: Graph) -> Batch:
    groups = _Groups(np.zeros(table.size, np.intp), np.zeros(1, np.intp))
    for number in step.keys:
        groups = _divide(groups.of_rows, len(groups.first_rows), table.columns[number])
    keys = [items_of(table.columns[number].take(groups.first_rows), graph) for number in step.keys]
    partials = [_reduce(each, table, groups, graph) for each in step.aggregations]
    return Batch(len(groups.first_rows), keys, partials)


def _divide(codes: Numbers, count: int, column: Column) -> _Groups:
    """Divide `count` groups further, by the values in `column`."""
    parts = _by_value(column)
    return parts if count == 1 else _number(codes * len(parts.first_rows) + parts.of_rows)


def _by_value(column: Column) -> _Groups:
    if isinstance(column, Entities):
        return _number(column.places)
    if isinstance(column, Truths):
        return _number(column.true + 2 * column.null)
    if column.are_all(INTEGER):
        return _number(column.numbers.astype(np.int64))
    if is_numeric(column):
        return _number(np.where(column.kinds == NULL, _NULL_BITS, column.numbers.view(np.int64)))
    firsts: dict[Hashable, int] = {}
    leaders = np.array(list(map(firsts.setdefault, _keys_of(column.tolist()), range(len(column)))))
    first_rows = np.array(list(firsts.values()))
    return _Groups(first_rows.searchsorted(leaders), first_rows)


def _keys_of(items: list[Any]) -> list[Hashable]:
    return items if set(map(type, items)) <= {str} else list(map(grouping_key, items))


def _number(keys: Numbers) -> _Groups:
    low = int(keys.min())
    span = int(keys.max()) - low + 1
    if span > _DENSE_SPAN_PER_ROW * len(keys):
        distinct, keys = np.unique(keys, return_inverse=True)
        low, span = 0, len(distinct)
    keys = keys - low
    firsts = np.full(span, len(keys))
    np.minimum.at(firsts, keys, np.arange(len(keys)))
    first_rows = np.sort(firsts[firsts < len(keys)])
    firsts[keys.take(first_rows)] = np.arange(len(first_rows))
    return _Groups(firsts.take(keys), first_rows)


def _reduce(aggregation: Aggregation, table: Table, groups: _Groups, graph: Graph) -> Partial:
    codes, count, reduction = groups.of_rows, len(groups.first_rows), aggregation.reduction
    if aggregation.column is None:
        return Partial(np.bincount(codes, minlength=count).tolist())
    column = table.columns[aggregation.column]
    if np.count_nonzero(null := nulls_of(column)):
        present = (~null).nonzero()[0]
        if not len(present):
            return Partial()
        column, codes = column.take(present), codes.take(present)
    if reduction is Reduction.COUNT:
        return Partial(np.bincount(codes, minlength=count).tolist())
    if reduction in (Reduction.SUM, Reduction.AVERAGE):
        if isinstance(column, Values) and (totals := _totals(column, codes, count)):
            if reduction is Reduction.SUM:
                return Partial(totals)
            sizes = np.bincount(codes, minlength=count).tolist()
            return Partial([[total, size] for total, size in zip(totals, sizes, strict=True)])
    elif reduction is Reduction.DISTINCT and isinstance(column, Values) and not is_numeric(column):
        items = column.tolist()
        if count == 1:
            values = list(dict(zip(_keys_of(items), items, strict=True)).values())
            return Partial(groups=[0] * len(values), values=values)
        distinct = dict(zip(zip(codes.tolist(), _keys_of(items), strict=True), items, strict=True))
        return Partial(groups=[code for code, _ in distinct], values=list(distinct.values()))
    elif reduction is not Reduction.NONE:
        if reduction is Reduction.DISTINCT:
            rows = _divide(codes, count, column).first_rows
        else:
            rows = _extremes(column, codes, count, graph, least=reduction is Reduction.LEAST)
        column, codes = column.take(rows), codes.take(rows)
    return Partial(groups=codes.tolist(), values=items_of(column, graph))


def _totals(column: Values, codes: Numbers, count: int) -> list[int | float | None] | None:
    """Return each group's sum, unless an integer's might be inexact."""
    if not is_numeric(column):
        return None
    whole = column.kinds == INTEGER
    if np.abs(column.numbers[whole]).sum() >= EXACT_MAX:
        return None
    kinds = np.full(count, NULL, np.int8)
    kinds[codes[whole]] = INTEGER
    kinds[codes[~whole]] = FLOAT
    return Values(kinds, np.bincount(codes, column.numbers, count).astype(float)).tolist()


def _extremes(column: Column, codes: Numbers, count: int, graph: Graph, *, least: bool) -> Numbers:
    """Return a row for each group: one with its least value, or its greatest."""
    if isinstance(column, Values) and is_numeric(column) and not np.isnan(column.numbers).any():
        ranks = column.numbers if least else -column.numbers
        best = np.full(count, np.inf)
        np.minimum.at(best, codes, ranks)
        rows: Numbers = (ranks == best.take(codes)).nonzero()[0]
        return rows[_number(codes.take(rows)).first_rows]
    keys = list(map(order_key, items_of(column, graph)))
    winners: dict[int, int] = {}
    for row, code in enumerate(codes.tolist()):
        held = keys[winners.setdefault(code, row)]
        if keys[row] < held if least else keys[row] > held:
            winners[code] = row
    return np.array(list(winners.values()))
