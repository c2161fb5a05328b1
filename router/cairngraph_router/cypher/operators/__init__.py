"""What each step of a plan does with a batch of rows. Each module registers its own.

A step that writes takes all its rows before it writes, and does all its writes before it passes a
row on. So no read is under way while the graph changes, and each clause sees all of the one before.
"""

from cairngraph_router.cypher.operators import (  # noqa: F401
    calls,
    expansions,
    grouping,
    merging,
    rows,
    scans,
    sorting,
    subplans,
    trails,
    updates,
)
