"""Exact search among the rows of a matrix, and the merging of what searches find."""

from typing import Final, NamedTuple

import numpy as np

from cairngraph.v1.search_service_pb2 import METRIC_L2, Metric
from cairngraph_core.model.embeddings import Floats, similarities
from cairngraph_node.graph.arrays import Numbers

_ROUNDING: Final = 2e-5  # of a product in float32, as a share of the squared lengths


class Hits(NamedTuple):
    """One row for each query, best first."""

    labels: Numbers
    scores: Floats


def best(labels: Numbers, scores: Floats, k: int) -> Hits:
    """Keep the `k` best of each row. `labels` has one row for each, or is one row for all."""
    rows = np.arange(len(scores))[:, None]
    if scores.shape[1] > 4 * k:
        places = np.argpartition(scores, -k)[:, -k:]
        places = places[rows, np.argsort(-scores[rows, places])]
    else:
        places = np.argsort(-scores)[:, :k]
    return Hits(labels[places] if labels.ndim == 1 else labels[rows, places], scores[rows, places])


def merge(parts: list[Hits], k: int) -> Hits:
    if len(parts) == 1:
        return parts[0]
    return best(np.hstack([p.labels for p in parts]), np.hstack([p.scores for p in parts]), k)


def scan(
    metric: Metric.ValueType, queries: Floats, labels: Numbers, vectors: Floats, k: int
) -> Hits:
    """Return the `k` best of `vectors`, which have a label each."""
    if metric != METRIC_L2 or len(vectors) <= k:
        return best(labels, similarities(metric, queries, vectors), k)
    # Distances are quick to get from products, but rough where vectors are long and close
    # together. So those only rule vectors out, and the rest are measured.
    squares = np.einsum("ij,ij->i", vectors, vectors)
    rows = []
    for query, products in zip(queries, queries @ vectors.T, strict=True):
        rough, doubt = 2 * products - squares, _ROUNDING * (squares + query @ query)
        near = np.flatnonzero(rough + doubt >= np.partition(rough - doubt, -k)[-k])
        rows.append(best(labels[near], similarities(metric, query[None], vectors[near]), k))
    return Hits(np.vstack([row.labels for row in rows]), np.vstack([row.scores for row in rows]))
