"""What the graph algorithms return."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from cairngraph.v1.analytics_service_pb2 import AnalyticsSummary


class _Analysis:
    """What every answer says of itself.

    Attributes:
        timestamp: The snapshot that was read, usable as `as_of`.
        node_count: The nodes in the subgraph.
        edge_count: The edges in the subgraph.
        cached: The router had the answer already, from the very same subgraph.
        nodes_written: How many nodes `write_property` changed.
    """

    def __init__(self, summary: AnalyticsSummary) -> None:
        self.timestamp = summary.timestamp
        self.node_count = summary.node_count
        self.edge_count = summary.edge_count
        self.cached = summary.cached
        self.nodes_written = summary.nodes_written


class Centrality(_Analysis):
    """A score for each node.

    Attributes:
        scores: Pairs of a node's id and its score, the best first and equals in order of id.
    """

    def __init__(self, summary: AnalyticsSummary, scores: Iterable[tuple[str, float]]) -> None:
        super().__init__(summary)
        self.scores = list(scores)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(scores={_abridged(self.scores)})"


class PageRank(Centrality):
    """A `Centrality` that says how many `iterations` it took, and whether they `converged`."""

    iterations: int
    converged: bool


@dataclass(frozen=True, repr=False)
class Community:
    """A community, or a connected component.

    Attributes:
        community_id: Its place in the list, from 0 for the largest.
        nodes: The ids of its nodes, in order.
    """

    community_id: int
    nodes: list[str]

    def __repr__(self) -> str:
        return f"Community(community_id={self.community_id}, nodes={_abridged(self.nodes)})"


class Partition(list[Community], _Analysis):
    """Groups that have each node of the subgraph once, the largest first.

    Attributes:
        modularity: How much more the edges stay inside the groups than chance would have it, up to
            1. None for connected components.
    """

    def __init__(
        self, summary: AnalyticsSummary, groups: Iterable[Community], modularity: float | None
    ) -> None:
        list.__init__(self, groups)
        _Analysis.__init__(self, summary)
        self.modularity = modularity

    @cached_property
    def membership(self) -> dict[str, int]:
        """Each node's `community_id`."""
        return {node_id: group.community_id for group in self for node_id in group.nodes}


class ShortestPaths(_Analysis):
    """The ways from one node to all that it can reach.

    Attributes:
        distances: By node id, the nearest first: hops, or the sum of the weights.
    """

    def __init__(
        self,
        summary: AnalyticsSummary,
        node_ids: list[str],
        distances: Iterable[float],
        previous_rows: Iterable[int],
    ) -> None:
        super().__init__(summary)
        self.distances = dict(zip(node_ids, distances, strict=True))
        self._previous = dict(zip(node_ids, map(node_ids.__getitem__, previous_rows), strict=True))

    def path_to(self, node_id: str) -> list[str] | None:
        """Return the ids along a shortest path, both ends included, or None if there is none."""
        if node_id not in self._previous:
            return None
        path = [node_id]
        while (previous := self._previous[path[-1]]) != path[-1]:
            path.append(previous)
        return path[::-1]

    def __repr__(self) -> str:
        return f"ShortestPaths(distances={_abridged(list(self.distances.items()))})"


def _abridged(items: list[str] | list[tuple[str, float]]) -> str:
    return repr(items) if len(items) <= 10 else f"{repr(items[:10])[:-1]}, … {len(items):,} in all]"
