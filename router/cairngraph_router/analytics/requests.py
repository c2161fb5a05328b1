"""Checks the requests of the analytics service, and says what job each is."""

import math

from msgspec.structs import replace

from cairngraph.errors import InvalidArgument
from cairngraph.limits import PAGERANK_MAX_ITERATIONS
from cairngraph.v1 import analytics_service_pb2 as pb
from cairngraph.v1.graph_pb2 import Direction
from cairngraph_core.model.filters import check_filter
from cairngraph_router.analytics import jobs
from cairngraph_router.operations.inputs import check_edge_types, check_name


def check_subgraph(subgraph: pb.Subgraph) -> None:
    """An id that no node could have is let through, and matches none."""
    check_filter(subgraph.filter)
    check_edge_types(subgraph.edge_types)
    if subgraph.weight_property:
        check_name(subgraph.weight_property, "weight_property")


def page_rank(request: pb.PageRankRequest) -> jobs.PageRank:
    given = {
        name: getattr(request, name)
        for name in ("damping", "tolerance", "max_iterations", "limit")
        if request.HasField(name)
    }
    job = replace(
        jobs.PageRank(),
        direction=_direction(request.direction),
        personalization=tuple(request.personalization.items()),
        **given,
    )
    _require(0 <= job.damping < 1, "damping", "is from 0 to below 1")
    _require(0 <= job.tolerance < math.inf, "tolerance", "is a finite number, and not negative")
    most = PAGERANK_MAX_ITERATIONS
    _require(1 <= job.max_iterations <= most, "max_iterations", f"is from 1 to {most:,}")
    if shares := [share for _, share in job.personalization]:
        _require(
            all(0 <= share < math.inf for share in shares) and any(shares),
            "personalization",
            "takes finite numbers, of which none is negative and not all are 0",
        )
    return job


def communities(request: pb.DetectCommunitiesRequest) -> jobs.Communities:
    resolution = request.resolution if request.HasField("resolution") else 1.0
    _require(0 < resolution < math.inf, "resolution", "is a finite number above 0")
    return jobs.Communities(resolution, request.seed)


def betweenness(request: pb.BetweennessCentralityRequest) -> jobs.Betweenness:
    samples = request.samples if request.HasField("samples") else None
    _require(samples != 0, "samples", "is at least 1")
    limit = request.limit if request.HasField("limit") else None
    return jobs.Betweenness(_direction(request.direction), samples, request.seed, limit)


def components(request: pb.ConnectedComponentsRequest) -> jobs.Components:
    return jobs.Components(request.strong)


def shortest_paths(request: pb.ShortestPathsRequest) -> jobs.ShortestPaths:
    target_id = request.target_id if request.HasField("target_id") else None
    _require(bool(request.source_id), "source_id", "must not be empty")
    _require(target_id != "", "target_id", "must not be empty")
    return jobs.ShortestPaths(_direction(request.direction), request.source_id, target_id)


def _direction(direction: Direction.ValueType) -> int:
    _require(direction in Direction.values(), "direction", "is not one of the directions")
    return direction or Direction.DIRECTION_OUTBOUND


def _require(holds: bool, field: str, rule: str) -> None:
    if not holds:
        raise InvalidArgument(f"{field} {rule}", field=field)
