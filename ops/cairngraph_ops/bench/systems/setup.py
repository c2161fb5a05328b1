"""How a row names a system in a given state."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Generic, TypeVar

from cairngraph_ops.bench.peers import Peer
from cairngraph_ops.bench.workload import Workload

System_co = TypeVar("System_co", covariant=True)

# Every peer's HNSW index is built alike.
HNSW_LINKS: Final = 16
HNSW_BUILD_EFFORT: Final = 200


@dataclass(frozen=True)
class Site:
    """What a system is given to start with."""

    directory: Path  # empty, and removed when the system has stopped
    peers: Path
    workload: Workload


@dataclass(frozen=True, eq=False)
class Setup(Generic[System_co]):
    """Rows that name the same setup share one running system."""

    name: str
    open: Callable[[Site], AbstractContextManager[System_co]]
    peer: Peer | None = None  # what must be installed
    size: float = 1  # of its graph, as a multiple of the run's. Only at 1 are there vectors
