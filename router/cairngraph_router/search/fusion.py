"""Makes one ranking of several whose scores cannot be compared."""

from collections.abc import Sequence
from typing import Final

from cairngraph_router.routing.snapshot import Ranking

_RANK_OFFSET: Final = 60


def fuse(rankings: Sequence[Ranking], k: int) -> Ranking:
    """Fuse by reciprocal rank. A node that is first in every ranking scores 1."""
    rankings = [ranking for ranking in rankings if ranking]
    scores: dict[str, float] = {}
    for ranking in rankings:
        for rank, (node_id, _) in enumerate(ranking):
            share = _RANK_OFFSET / (_RANK_OFFSET + rank) / len(rankings)
            scores[node_id] = scores.get(node_id, 0) + share
    return sorted(scores.items(), key=lambda hit: (-hit[1], hit[0]))[:k]
