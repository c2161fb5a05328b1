"""Communities and connected components."""

from typing import Final

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from cairngraph_router.analytics.jobs import Communities, Components, Findings, Memo
from cairngraph_router.analytics.worker import answers, kit
from cairngraph_router.analytics.worker.graph import Graph, Numbers, Reals

_FINER: Final = 2  # times the resolution


def components(graph: Graph, job: Components) -> Findings:
    graph = graph.in_order()
    return answers.by_group(graph, _connected(graph, strong=job.strong))


def communities(graph: Graph, job: Communities, memo: Memo | None) -> Findings:
    graph = graph.in_order()
    core = _ties(graph.with_nodes(~graph.followers))
    found, fresh = answers.recall(core, memo, lambda: _partition(core, job))
    labels = np.full(graph.size, -1)
    labels[~graph.followers] = found
    if graph.followers.any():
        _place_followers(graph, labels)
    findings = answers.by_group(graph, labels)
    findings.modularity = _modularity(core, found.astype(int))
    findings.cached, findings.memo = fresh is None, fresh
    return findings


def _ties(graph: Graph) -> Graph:
    """Return one edge for each two nodes that are tied, with the weight of all between them."""
    graph = graph.scaled()
    if graph.weight_property:
        graph = graph.with_edges(graph.weights > 0)
    return graph.undirected().simple(np.add)


def _connected(graph: Graph, *, strong: bool = False) -> Numbers:
    present = np.ones(len(graph.sources), bool)
    matrix = sparse.csr_array((present, (graph.sources, graph.targets)), (graph.size,) * 2)
    labels: Numbers = csgraph.connected_components(matrix, True, "strong" if strong else "weak")[1]
    return labels


def _partition(graph: Graph, job: Communities) -> Reals:
    """Return the better of a direct search, and one that joins the communities of a finer search.

    Early on, a hub draws in parts of several communities, which no later move can part. The finer
    search resists that, but does worse where communities are faint.
    """
    if not len(graph.sources):
        return np.arange(graph.size, dtype=float)
    parts = _leiden(graph, job.resolution * _FINER, job.seed)
    joined = _leiden(_contracted(graph, parts), job.resolution, job.seed)[parts]
    found = _leiden(graph, job.resolution, job.seed), joined
    return max(found, key=lambda labels: _modularity(graph, labels, job.resolution)).astype(float)


def _leiden(graph: Graph, resolution: float, seed: int) -> Numbers:
    networkit = kit.seeded(seed)
    converted = kit.convert(networkit, graph, weighted=True, directed=False)
    leiden = networkit.community.ParallelLeiden(converted, gamma=resolution)
    labels = np.array(leiden.run().getPartition().getVector())
    # Stopped after a few rounds, it can leave a community in pieces. Parting them only does good.
    return _connected(graph.with_edges(labels[graph.sources] == labels[graph.targets]))


def _contracted(graph: Graph, labels: Numbers) -> Graph:
    """Return a graph with a node for each label, whose loop weighs what the edges inside it do."""
    size = int(labels.max()) + 1
    ends = labels[graph.sources], labels[graph.targets]
    between = Graph([""] * size, np.zeros(size, bool), *ends, graph.weights, "weight")
    return between.undirected().simple(np.add)


def _place_followers(graph: Graph, labels: Numbers) -> None:
    """Each joins the community that it is most tied to, or else that of the nearest which has."""
    ties = _ties(graph.with_edges(graph.followers[graph.sources] | graph.followers[graph.targets]))
    near = np.concatenate([ties.sources, ties.targets])
    far = np.concatenate([ties.targets, ties.sources])
    votes = (labels[near] < 0) & (labels[far] >= 0)
    if votes.any():
        places = near[votes], labels[far[votes]]
        tally = sparse.coo_array((np.tile(ties.weights, 2)[votes], places))
        tally.sum_duplicates()
        order = np.lexsort((tally.col, -tally.data, tally.row))
        voters, firsts = np.unique(tally.row[order], return_index=True)
        labels[voters] = tally.col[order[firsts]]
        nearest = csgraph.dijkstra(
            ties.matrix().tocsr(), False, voters, True, unweighted=True, min_only=True
        )[2]
        reached = (labels < 0) & (nearest >= 0)
        labels[reached] = labels[nearest[reached]]
    alone = labels < 0
    labels[alone] = graph.size + _connected(ties)[alone]


def _modularity(graph: Graph, labels: Numbers, resolution: float = 1) -> float:
    if not (total := graph.weights.sum()):
        return 0.0
    ends = labels[graph.sources], labels[graph.targets]
    degrees = sum(np.bincount(end, graph.weights, graph.size) for end in ends) / (2 * total)
    inside = graph.weights[ends[0] == ends[1]].sum() / total
    return float(inside - resolution * np.square(degrees).sum())
