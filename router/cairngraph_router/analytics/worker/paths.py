"""Shortest paths from one node."""

import numpy as np
from scipy.sparse import csgraph

from cairngraph_router.analytics.jobs import Findings, ShortestPaths
from cairngraph_router.analytics.worker import answers
from cairngraph_router.analytics.worker.graph import Graph


def find(graph: Graph, job: ShortestPaths) -> Findings:
    graph = graph.in_order()
    source = graph.number_of(job.source_id, "source_id")
    target = None if job.target_id is None else graph.number_of(job.target_id, "target_id")
    roads = graph.directed(job.direction).simple(np.minimum).matrix().tocsr()
    distances, previous = csgraph.dijkstra(roads, indices=source, return_predecessors=True)
    previous[source] = source
    if target is None:
        reached = np.flatnonzero(np.isfinite(distances))
        order = reached[np.lexsort((reached != source, distances[reached]))]
    else:
        path = [target] if np.isfinite(distances[target]) else []
        while path and path[-1] != source:
            path.append(previous.item(path[-1]))
        order = np.array(path[::-1], int)
    rows = np.zeros(graph.size, int)
    rows[order] = np.arange(len(order))
    return answers.listing(graph, order, distances, rows[previous[order]])
