"""Vector search over enough data that the HNSW graph, and not an exact scan, answers."""

import re

import numpy as np
import pytest

from cairngraph import GraphEngine
from harness import eventually, http_get

pytestmark = pytest.mark.long


def is_indexed(deployment):
    addresses = re.findall(r"node \d+ is on \S+ and http://(\S+)", deployment.output())
    return all(
        "\ncairngraph_vectors_unindexed 0.0" in http_get(address, "/metrics")[1]
        for address in addresses or [deployment.http_address]
    )


def test_recall_across_shards_and_a_new_vector_is_found_at_once(deployment):
    draw = np.random.default_rng(7)
    centres = draw.normal(size=(100, 32))
    latent = centres[draw.integers(100, size=20_200)] + 0.7 * draw.normal(size=(20_200, 32))
    every = latent @ draw.normal(size=(32, 384)) + draw.normal(size=(20_200, 384))
    every = (every / np.linalg.norm(every, axis=1, keepdims=True)).astype(np.float32)
    stored, queries, later = every[:20_000], every[20_000:20_150], every[20_150:]
    truth = np.argsort(-(queries @ stored.T))[:, :10]

    def recall():
        rankings = engine.vector_search_many(queries, k=10)
        found = [{int(hit.node_id) for hit in hits} for hits in rankings]
        return np.mean([len(ids & set(true)) / 10 for ids, true in zip(found, truth, strict=True)])

    with GraphEngine(deployment.target) as engine:
        for start in range(0, len(stored), 2000):
            ids = [str(row) for row in range(start, start + 2000)]
            engine.add_nodes(ids, ["V"], embeddings=stored[start : start + 2000])
        assert recall() >= 0.95  # while the graph is being built
        eventually(lambda: is_indexed(deployment), seconds=240)
        print("recall", measured := recall())
        assert measured >= 0.95
        for row, vector in enumerate(later):
            engine.add_node(f"later-{row}", ["V"], embedding=vector)
            assert engine.vector_search(vector, k=1)[0].node_id == f"later-{row}"
