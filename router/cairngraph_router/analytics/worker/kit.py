"""NetworKit, which takes long enough to import that only the jobs which need it do."""

from typing import Any

import numpy as np

from cairngraph_router.analytics.worker.graph import Graph


def seeded(seed: int) -> Any:
    """Return the library, with its one source of random numbers started from `seed`."""
    import networkit

    networkit.setNumberOfThreads(1)
    networkit.setSeed(seed, False)
    return networkit


def convert(networkit: Any, graph: Graph, *, weighted: bool, directed: bool) -> Any:
    converted = networkit.Graph(graph.size, weighted=weighted, directed=directed)
    ends = graph.sources.astype(np.uint64), graph.targets.astype(np.uint64)
    converted.addEdges((graph.weights, ends))
    return converted
