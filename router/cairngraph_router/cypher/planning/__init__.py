"""Turns a query that has passed analysis into a plan.

It chooses where each pattern starts, but leaves the predicates at the end, for `rules` to move.
"""

from cairngraph_router.cypher.planning.clauses import plan_query

__all__ = ["plan_query"]
