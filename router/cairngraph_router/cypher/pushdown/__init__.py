"""Sends the start of a plan to the servers that hold the data.

`rule` takes the longest run of steps, from the plan's first, that a pipeline can express, and puts
a `Pushed` step in their place. The step keeps them, and runs them in the router after all where the
pipeline would not do: in a transaction, whose reads must be noted and whose writes the servers
cannot see, or when a constant turns out to be unfit.
"""

from cairngraph_router.cypher.pushdown import operator  # noqa: F401
from cairngraph_router.cypher.pushdown.rule import push_down

__all__ = ["push_down"]
