"""Betweenness centrality, by Brandes's algorithm or Geisberger's estimate of it."""

import numpy as np

from cairngraph.errors import ResourceExhausted
from cairngraph.limits import BETWEENNESS_MAX_STEPS
from cairngraph.v1.graph_pb2 import DIRECTION_BOTH, DIRECTION_INBOUND
from cairngraph_router.analytics.jobs import Betweenness, Findings, Memo
from cairngraph_router.analytics.worker import answers, kit
from cairngraph_router.analytics.worker.graph import Graph, Reals


def measure(graph: Graph, job: Betweenness, memo: Memo | None) -> Findings:
    # A step that adds nothing to a length would let a shortest path go round in circles.
    long_enough = graph.weights > graph.weights.max(initial=0) * 1e-15
    graph.require_weights(long_enough, "for betweenness is above 0, and above 1e-15 of the largest")
    samples = job.samples if job.samples and job.samples < graph.size else None
    _check_work(graph, samples or graph.size)
    graph = graph.in_order()
    roads = graph.with_edges(graph.sources != graph.targets).scaled()
    # Turning every edge round turns every path round, so inbound is the same as outbound.
    roads = (roads.undirected() if job.direction == DIRECTION_BOTH else roads).simple(np.minimum)
    scores, fresh = answers.recall(roads, memo, lambda: _compute(roads, job, samples))
    findings = answers.by_score(graph, scores, job.limit)
    findings.cached, findings.memo = fresh is None, fresh
    return findings


def _check_work(graph: Graph, searches: int) -> None:
    steps = graph.size + len(graph.sources)
    if searches * steps > BETWEENNESS_MAX_STEPS:
        raise ResourceExhausted(
            f"betweenness from {searches:,} nodes, over {graph.size:,} nodes and"
            f" {len(graph.sources):,} edges, would take too long; give `samples`, which can be up"
            f" to {BETWEENNESS_MAX_STEPS // steps:,} here, or narrow the subgraph",
            field="samples",
        )


def _compute(graph: Graph, job: Betweenness, samples: int | None) -> Reals:
    if graph.size < 3 or not len(graph.sources):
        return np.zeros(graph.size)
    networkit, directed = kit.seeded(job.seed), job.direction != DIRECTION_BOTH

    def run(graph: Graph, samples: int | None) -> Reals:
        weighted, centrality = bool(graph.weight_property), networkit.centrality
        converted = kit.convert(networkit, graph, weighted=weighted, directed=directed)
        if samples is None:
            return np.array(centrality.Betweenness(converted).run().scores())
        return np.array(centrality.EstimateBetweenness(converted, samples).run().scores())

    if samples and directed:
        # The estimate favours the far end of a path, so half of the searches must go backwards.
        half = (samples + 1) // 2
        scores = (run(graph, half) + run(graph.directed(DIRECTION_INBOUND), half)) / 2
    else:
        scores = run(graph, samples)
    return scores / ((graph.size - 1) * (graph.size - 2))
