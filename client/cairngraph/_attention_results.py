"""What graph-grounded attention returns."""

from dataclasses import dataclass
from typing import Literal

from cairngraph._results import Hit


@dataclass(frozen=True)
class Attention:
    """Where a question was routed, and what was found there.

    Attributes:
        hits: The evidence, best first.
        communities: The `community_id` of each community that was searched.
        node_count: The nodes in them.
        central: The ten of those with the highest PageRank, as pairs of an id and a score.
        cached: The communities did not have to be computed.
    """

    hits: list[Hit]
    communities: list[int]
    node_count: int
    central: list[tuple[str, float]]
    cached: bool


@dataclass(frozen=True)
class Suggestions:
    """Settings to start from.

    Attributes:
        chunk_size: For the tenant's retrieval settings, as is `retrieval_k`.
        mode: For `hybrid_search`.
        hops: For `graph_guided_search`.
        attend: Whether the communities are clear enough for `attend` to route by.
        reasons: A sentence on each of those, by its name.
    """

    chunk_size: int
    retrieval_k: int
    mode: Literal["vector", "text", "hybrid", "graph"]
    hops: int
    attend: bool
    reasons: dict[str, str]


@dataclass(frozen=True)
class CollectionProfile:
    """What some nodes are like, and how to search them.

    Attributes:
        sampled: How many nodes the shares, `median_text_bytes` and `mean_degree` are taken from.
        community_count: Those of more than one node, in the whole graph.
    """

    node_count: int
    sampled: int
    text_share: float
    embedding_share: float
    linked_share: float
    median_text_bytes: int
    mean_degree: float
    community_count: int
    largest_community_share: float
    modularity: float
    suggestions: Suggestions
