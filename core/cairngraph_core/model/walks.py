"""How far a walk may reach, whether one server takes all its hops or a router does."""

from cairngraph.errors import ResourceExhausted
from cairngraph.limits import FIND_MAX_NODES, TRAVERSAL_MAX_EDGES


def check_reach(*, nodes: int = 0, edges: int = 0) -> None:
    if nodes > FIND_MAX_NODES:
        raise ResourceExhausted(f"the walk reaches more than {FIND_MAX_NODES:,} nodes")
    if edges > TRAVERSAL_MAX_EDGES:
        raise ResourceExhausted(f"the walk follows more than {TRAVERSAL_MAX_EDGES:,} edges")
