"""PageRank by power iteration. A walk that meets a dead end starts again."""

import numpy as np

from cairngraph_router.analytics.jobs import Findings, PageRank
from cairngraph_router.analytics.worker import answers
from cairngraph_router.analytics.worker.graph import Graph, Reals


def rank(graph: Graph, job: PageRank) -> Findings:
    restart = _restart(graph, job)
    walked = graph.directed(job.direction).scaled()
    inflow = walked.matrix().T
    outflow = np.bincount(walked.sources, walked.weights, graph.size)
    shares = np.divide(job.damping, outflow, np.zeros(graph.size), where=outflow > 1e-300)
    scores, iterations, converged = restart, 0, not graph.size
    while iterations < job.max_iterations and not converged:
        following = inflow @ (scores * shares)
        following = following + (1 - following.sum()) * restart
        converged = bool(np.abs(following - scores).sum() < job.tolerance)
        scores, iterations = following, iterations + 1
    findings = answers.by_score(graph, scores, job.limit)
    findings.iterations, findings.converged = iterations, converged
    return findings


def _restart(graph: Graph, job: PageRank) -> Reals:
    shares = np.full(graph.size, 0.0 if job.personalization else 1.0)
    for node_id, share in sorted(job.personalization):
        shares[graph.number_of(node_id, "personalization")] = share
    shares /= shares.max(initial=0)
    shares /= shares.sum()
    return shares
