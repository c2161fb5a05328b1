"""Refuses a query that is well formed but has no meaning: bad scopes, types or grouping.

Types are checked only as far as the text shows them. The rest is checked as the statement runs.
"""

from cairngraph_router.cypher.analysis.clauses import check, complete_lone_call

__all__ = ["check", "complete_lone_call"]
