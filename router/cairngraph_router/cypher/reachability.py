"""The rule for `(a)-[*]->(b)` where all that matters is which `b` there are.

A graph can have exponentially many trails to few nodes, and a search breadth first finds each once.
"""

from dataclasses import replace
from typing import Final

from cairngraph_router.cypher import plan as p
from cairngraph_router.cypher import syntax as s
from cairngraph_router.cypher.trees import walk
from cairngraph_router.cypher.variables import is_random

_ROW_BY_ROW: Final = (
    *(p.NodeScan, p.Seek, p.EdgeStart, p.Expand, p.Trails),
    *(p.Filter, p.Extend, p.Project, p.Unwind, p.Reimport),
)


def reach_each_node_once(plan: p.Plan) -> p.Plan:
    steps = list(plan)
    for index, step in enumerate(plan):
        if not isinstance(step, p.Trails) or step.shortest or step.hops.least > 1:
            continue
        if _ignores(plan[index + 1 :], step.hop.edge):
            steps[index] = replace(step, ends_only=True)
    return tuple(steps)


def reach_once_to_exist(plan: p.Plan) -> p.Plan:
    """The same for the plan of an EXISTS, to which neither columns nor repeated rows matter."""
    return reach_each_node_once((*plan, p.Project(()), p.Distinct()))[:-2]


def _ignores(plan: p.Plan, edges: str) -> bool:
    """Say whether `plan` gives the same whatever `edges` is, and however often a row repeats."""
    is_dropped = False
    for step in plan:
        if is_random(step) or _reads(step, edges):
            return False
        if isinstance(step, p.Distinct):
            return is_dropped
        if isinstance(step, p.Aggregate):
            calls = [each.call for each in step.aggregations]
            return all(call.distinct or call.name in ("min", "max") for call in calls)
        if not isinstance(step, _ROW_BY_ROW):
            return False
        is_dropped |= isinstance(step, p.Project)
    return False


def _reads(step: p.Step, name: str) -> bool:
    return any(
        (isinstance(found, s.Variable) and found.name == name)
        or (isinstance(found, p.Expand) and name in found.unlike)
        or (isinstance(found, p.Subplan) and name in found.imports)
        for found in walk(step)
    )
