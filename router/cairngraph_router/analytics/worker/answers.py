"""Puts a value for each node in order, and cuts that into parts."""

from collections.abc import Callable
from typing import Final

import numpy as np

from cairngraph_router.analytics.jobs import Findings, Memo, Part
from cairngraph_router.analytics.worker.graph import Graph, Numbers, Reals

_PART_ROWS: Final = 8192
_PART_CHARACTERS: Final = 256 * 1024  # of ids
_SCORE_BITS: Final = 36  # about 11 digits; the rest depends on the order of a sum's terms


def listing(
    graph: Graph, order: Numbers, values: Reals | Numbers, previous: Numbers | None = None
) -> Findings:
    """List the nodes of `order`. `values` is by node, and `previous` by row."""
    ids, values = list(map(graph.ids.__getitem__, order.tolist())), values.take(order)
    step = max(1, min(_PART_ROWS, _PART_CHARACTERS // max(map(len, ids), default=1)))
    previous = np.zeros(0, np.int64) if previous is None else previous.astype(np.int64)
    slices = [slice(start, start + step) for start in range(0, len(ids) or 1, step)]
    parts = [
        Part("\0".join(ids[s]), values[s].tobytes(), values.dtype.str, previous[s].tobytes())
        for s in slices
    ]
    return Findings(parts, graph.size, len(graph.sources))


def by_score(graph: Graph, scores: Reals, limit: int | None) -> Findings:
    fractions, exponents = np.frexp(scores)
    scores = np.ldexp(np.rint(np.ldexp(fractions, _SCORE_BITS)), exponents - _SCORE_BITS)
    order = np.arange(graph.size)
    if limit and limit < graph.size:
        order = np.flatnonzero(scores >= np.partition(scores, -limit)[-limit])
    order = order[np.argsort(-scores[order])]
    same = np.diff(scores[order], prepend=np.nan, append=np.nan) == 0
    tied = np.flatnonzero(same[1:] | same[:-1])
    by_id = np.array(sorted(order[tied].tolist(), key=graph.ids.__getitem__), int)
    order[tied] = by_id[np.argsort(-scores[by_id], kind="stable")]
    return listing(graph, order[:limit], scores)


def by_group(graph: Graph, labels: Numbers) -> Findings:
    """Number the groups from the largest. The graph is `in_order`."""
    _, firsts, groups, sizes = np.unique(labels, True, True, True)
    numbers = np.argsort(np.lexsort((firsts, -sizes))).take(groups)
    return listing(graph, np.argsort(numbers, kind="stable"), numbers)


def recall(
    graph: Graph, memo: Memo | None, compute: Callable[[], Reals]
) -> tuple[Reals, Memo | None]:
    """Return `memo`'s values if it is of this graph, or else new ones and their memo."""
    digest = graph.digest()
    if memo and memo.digest == digest:
        return np.frombuffer(memo.values), None
    values = compute()
    return values, Memo(digest, values.tobytes())
