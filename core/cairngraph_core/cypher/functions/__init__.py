"""Cypher's functions. Each module registers its own, so a new one touches one file.

A function sees its arguments and an `Environment`, and nothing else: no clock, no graph, no I/O.
"""

from cairngraph_core.cypher.functions import (  # noqa: F401
    aggregates,
    conversions,
    entities,
    lists,
    numbers,
    strings,
    temporal,
    vectors,
)
from cairngraph_core.cypher.functions.registry import (
    FUNCTIONS,
    Accumulator,
    Aggregate,
    Environment,
    Function,
    Signature,
    lookup,
)

__all__ = [
    "FUNCTIONS",
    "Accumulator",
    "Aggregate",
    "Environment",
    "Function",
    "Signature",
    "lookup",
]
