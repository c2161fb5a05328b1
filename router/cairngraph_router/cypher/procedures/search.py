"""Vector search, whose hits feed the rest of a statement."""

from typing import Final

import numpy as np

from cairngraph.limits import SEARCH_MAX_HITS
from cairngraph.v1.graph_pb2 import Filter
from cairngraph_core.cypher import faults
from cairngraph_core.cypher.values import Type
from cairngraph_core.model.embeddings import Floats, components, unit
from cairngraph_router.cypher.procedures.registry import Field, Procedure, register
from cairngraph_router.cypher.run import Row, Run
from cairngraph_router.transactions import queries

_HIT_BYTES: Final = 300
_QUERIES_PER_SEARCH: Final = 64


async def _vector_search(run: Run, calls: list[Row]) -> list[list[Row]]:
    answers: list[list[Row]] = [[] for _ in calls]
    alike: dict[tuple[str | None, int, int], list[tuple[int, Floats]]] = {}
    with faults.blaming_arguments():
        for index, (label, vector, k) in enumerate(calls):
            if k is None or not 0 <= k <= SEARCH_MAX_HITS:
                message = f"k must be from 0 to {SEARCH_MAX_HITS:,}"
                raise faults.argument_error(message, "NumberOutOfRange")
            if vector is not None and k:
                query = unit(components(vector), "the vector")
                alike.setdefault((label, k, len(query)), []).append((index, query))
        for (label, k, _), members in alike.items():
            at_once = min(_QUERIES_PER_SEARCH, SEARCH_MAX_HITS // k)
            for start in range(0, len(members), at_once):
                indexes, vectors = zip(*members[start : start + at_once], strict=True)
                transaction = run.graph.transaction
                rankings = await queries.search(transaction, np.stack(vectors), k, label, Filter())
                run.memory.use(_HIT_BYTES * sum(map(len, rankings)))
                for index, ranking in zip(indexes, rankings, strict=True):
                    answers[index] = [(run.graph.node(i), score) for i, score in ranking]
    return answers


register(
    Procedure(
        "db.vector.search",
        (Field("label", Type.STRING), Field("vector", Type.LIST), Field("k", Type.INTEGER)),
        (Field("node", Type.NODE), Field("score", Type.FLOAT)),
        _vector_search,
    )
)
