"""Which branch each stage belongs to, and a short way to get there."""

import heapq
import itertools
from dataclasses import dataclass

from cairngraph.v1.journey_definition_pb2 import JourneyDefinition
from cairngraph_router.journeys.net.edges import Edge, edges_of


@dataclass(frozen=True, slots=True, eq=False)
class Branch:
    """One branch of a fork, named by its first stage. The trunk is None wherever one is meant."""

    name: str
    fork: str
    join: str
    parent: "Branch | None"
    depth: int


@dataclass(frozen=True, slots=True)
class Trespass:
    """A token of `branch` can go from `source` to a stage that belongs elsewhere."""

    branch: Branch | None
    source: str
    target: str


class Layout:
    """The stages that can be reached from the first, each given to the first branch to reach it.

    Attributes:
        stages: Every stage of the definition, in its order.
        edges: The ways out of each.
        branch_of: The branch of each stage that was reached.
        trespasses: There are none in a sound net.
    """

    def __init__(self, definition: JourneyDefinition) -> None:
        self.stages = {stage.name: stage for stage in definition.stages}
        self.edges = {name: edges_of(stage) for name, stage in self.stages.items()}
        self.first = definition.stages[0].name
        self.branch_of: dict[str, Branch | None] = {}
        self.trespasses: list[Trespass] = []
        self._reached_from: dict[str, str] = {}
        self._explore()

    def _explore(self) -> None:
        # Outer branches go first, so that it is the inner one that is found to trespass.
        order = itertools.count()
        queue: list[tuple[int, int, str, str, Branch | None]] = []

        def visit(source: str, target: str, branch: Branch | None) -> None:
            heapq.heappush(queue, (depth_of(branch), next(order), source, target, branch))

        visit("", self.first, None)
        while queue:
            _, _, source, name, branch = heapq.heappop(queue)
            if name in self.branch_of:
                if self.branch_of[name] is not branch:
                    self.trespasses.append(Trespass(branch, source, name))
                continue
            self.branch_of[name] = branch
            self._reached_from[name] = source
            for edge in self.edges[name]:
                if not self.arrives(name, edge):
                    visit(name, edge.target, None if edge.cancels_others else branch)
            fork = self.stages[name].fork
            for first in fork.branches:
                visit(name, first, Branch(first, name, fork.join, branch, depth_of(branch) + 1))

    def arrives(self, source: str, edge: Edge) -> bool:
        """Return whether the edge ends its branch at the join."""
        branch = self.branch_of[source]
        return branch is not None and edge.target == branch.join and not edge.cancels_others

    def around(self, name: str) -> list[Branch]:
        """Return the branches that hold a stage, from the innermost."""
        branches = []
        branch = self.branch_of[name]
        while branch:
            branches.append(branch)
            branch = branch.parent
        return branches

    def path_to(self, name: str) -> list[str]:
        path = []
        while name:
            path.append(name)
            name = self._reached_from[name]
        return path[::-1]


def depth_of(branch: Branch | None) -> int:
    return branch.depth if branch else 0
