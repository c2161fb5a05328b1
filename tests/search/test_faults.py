"""What goes wrong with searches in other stores, tried on one shard and on four."""

import math
import random
import struct
from contextlib import ExitStack

import grpc
import numpy as np
import pytest

from cairngraph import GraphEngine, errors
from cairngraph.v1.graph_pb2 import VectorColumn
from cairngraph.v1.graph_service_pb2 import SearchVectorsRequest
from cairngraph.v1.graph_service_pb2_grpc import GraphServiceStub
from cairngraph_ops.local.launch import launch_server
from harness import eventually, metric

VECTOR_BYTES = 'cairngraph_index_bytes{kind="vector"}'
TEXT_BYTES = 'cairngraph_index_bytes{kind="text"}'


class Store(ExitStack):
    """A server that can be restarted."""

    def __init__(self, data, shards):
        super().__init__()
        self._launch = lambda: launch_server(data, shards=shards)
        self.restart()

    def restart(self):
        self.close()
        self.server = self.enter_context(self._launch())

    def connect(self, tenant):
        return self.enter_context(GraphEngine(self.server.target, tenant=tenant))


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    with ExitStack() as stack:
        yield {n: stack.enter_context(Store(tmp_path_factory.mktemp("store"), n)) for n in (1, 4)}


@pytest.fixture(params=[1, 4], ids="{}-shards".format)
def store(request, stores):
    return stores[request.param]


@pytest.fixture
def engine(store, tenant):
    return store.connect(tenant)


def ids(hits):
    return [hit.node_id for hit in hits]


def test_a_filter_that_admits_two_gives_two_and_an_empty_label_none(engine):
    rows = {"owner": ["me"] * 2 + ["you"] * 48, "text": ["note"] * 50}
    mine = engine.add_nodes(None, "Note", rows, embeddings=[[1, row] for row in range(50)])[:2]
    for search in (
        lambda label, filters: engine.vector_search([0, 1], 10, label, filters),
        lambda label, filters: engine.fulltext_search("note", label, 10, filters),
        lambda label, filters: engine.hybrid_search(
            "note", 10, label, filters, query_embedding=[0, 1]
        ),
    ):
        assert sorted(ids(search("Note", {"owner": "me"}))) == sorted(mine)
        assert search("Empty", None) == []


def test_an_owner_finds_her_far_notes_behind_a_thousand_near_ones(engine):
    near = {"owner": ["busy"] * 1000, "text": ["budget"] * 1000}
    engine.add_nodes(None, "Note", near, embeddings=[[1, row / 10_000] for row in range(1000)])
    far = {"owner": ["quiet"] * 6, "text": ["a long note that mentions the budget once"] * 6}
    engine.add_nodes(None, "Note", far, embeddings=[[-1, row] for row in range(6)])
    for hits in (
        engine.vector_search([1, 0], 5, "Note", {"owner": "quiet"}),
        engine.fulltext_search("budget", "Note", 5, {"owner": "quiet"}),
    ):
        assert [hit.node.properties["owner"] for hit in hits] == ["quiet"] * 5


def test_churn_leaves_only_live_hits_and_the_indexes_small(store, tenant):
    engine, draw = store.connect(tenant), np.random.default_rng(3)

    def sizes():
        return np.array([metric(store.server, name) for name in (VECTOR_BYTES, TEXT_BYTES)])

    def add_and_search(turn, count=200):
        node_ids, vectors = [f"{turn}-{row}" for row in range(count)], draw.normal(size=(count, 16))
        texts = {"text": [f"note t{turn}x{row}" for row in range(count)]}
        engine.add_nodes(node_ids, "Note", texts, embeddings=vectors)
        by_vector = ids(engine.vector_search(vectors[7], 10, ids_only=True))
        by_text = ids(engine.fulltext_search(f"note t{turn}x7", ids_only=True))
        for found in (by_vector, by_text):
            assert found[0] == node_ids[7] and len(found) == 10 and {*found} <= {*node_ids}

    def empty():
        engine.query("MATCH (n:Note) DELETE n")

    others = sizes()
    add_and_search("first")
    one_round = sizes() - others
    for turn in range(100):
        empty()
        add_and_search(turn)
    assert (one_round > 0).all() and (sizes() - others <= 2 * one_round).all()
    empty()
    add_and_search("many", 1000)
    empty()
    assert engine.vector_search(np.ones(16)) == engine.fulltext_search("note") == []
    eventually(lambda: (sizes() - others <= one_round).all())
    store.restart()
    engine = store.connect(tenant)
    assert engine.vector_search(np.ones(16)) == engine.fulltext_search("note") == []
    add_and_search("last")


def test_a_node_that_is_deleted_recreated_and_overwritten_is_found_as_it_now_is(engine):
    engine.add_node("other", ["Note"], embedding=[1, 1, 1])
    for text, vector in (("first", [1, 0, 0]), ("second", [0, 1, 0])):
        if engine.get_node("note"):
            engine.delete_node("note")
        engine.add_node("note", ["Note"], {"text": text}, embedding=vector)
        assert ids(engine.fulltext_search(text)) == ["note"]
    engine.update_node("note", {"text": "third", "embedding": [0, 0, 1]})
    for query, score in (([1, 0, 0], 0), ([0, 1, 0], 0), ([0, 0, 1], 1)):
        assert [hit.score for hit in engine.vector_search(query) if hit.node_id == "note"] == [
            score
        ]
    assert engine.fulltext_search("first second") == []
    assert ids(engine.fulltext_search("first second third")) == ["note"]


@pytest.mark.parametrize(
    ("vector", "reason"),
    [([1, 2], "2 dimensions"), ([0, 0, 0], "all zeros"), ([1, math.nan, 0], "NaN")],
)
def test_a_bad_vector_is_refused_by_name(engine, store, tenant, vector, reason):
    engine.add_node("a", ["Note"], embedding=[1, 2, 3])
    for call in (
        lambda: engine.add_node("b", ["Note"], embedding=vector),
        lambda: engine.update_node("a", {"embedding": vector}),
        lambda: engine.query("CREATE (:Note {embedding: $v})", {"v": vector}),
        lambda: engine.vector_search(vector),
        lambda: engine.graph_guided_search("a", vector),
        lambda: engine.query("CALL db.vector.search('Note', $v, 1)", {"v": vector}),
    ):
        with pytest.raises(errors.InvalidArgument, match=reason) as refused:
            call()
        assert "embedding" in refused.value.message
    column = VectorColumn(
        dimension=len(vector), float32_le=struct.pack(f"<{len(vector)}f", *vector)
    )
    with grpc.insecure_channel(store.server.address) as channel:  # with no SDK to refuse it first
        search = GraphServiceStub(channel).SearchVectors
        with pytest.raises(grpc.RpcError, match=reason):
            list(
                search(
                    SearchVectorsRequest(queries=column), metadata=[("cairngraph-tenant", tenant)]
                )
            )
    assert engine.count_nodes() == engine.get_node("a").version == 1


def test_neither_the_order_of_loading_nor_the_shards_change_a_score(stores, tenant):
    draw, words = random.Random(1), [f"word{number}" for number in range(40)]
    texts = [(f"d{n}", " ".join(draw.choices(words, k=draw.randint(1, 6)))) for n in range(400)]
    queries = [" ".join(draw.sample(words, draw.randint(1, 4))) for _ in range(20)]
    answers = []
    for store, batch_rows in zip([*stores.values()] * 2, (400, 7, 30, 150), strict=True):
        engine = store.connect(f"{tenant}-{batch_rows}")
        draw.shuffle(texts)
        for start in range(0, len(texts), batch_rows):
            node_ids, some = zip(*texts[start : start + batch_rows], strict=True)
            engine.add_nodes(node_ids, "Doc", {"text": some})
            engine.fulltext_search("word1")  # so that the index grows in other steps too
        answers.append([[(x.node_id, x.score) for x in engine.fulltext_search(q)] for q in queries])
    assert all(len(hits) == 10 for hits in answers[0])
    assert answers == [answers[0]] * 4


def test_text_is_never_syntax(store):
    engine, text = store.connect("team-7"), "re-run (v2): a/b"
    engine.add_node("wanted", ["Note"], {"text": f"Please {text} today"})
    engine.add_node("other", ["Note"], {"text": "Nothing to see"})
    assert ids(engine.fulltext_search(text)) == ids(engine.hybrid_search(text)) == ["wanted"]
    assert len(engine.query("CALL db.text.search('Note', $text, 5)", {"text": text})) == 1
    for hostile in ('"today', "-today", "NOT today", "text:today*", "today~2 ^ {[(\\", "\0today"):
        assert ids(engine.fulltext_search(hostile)) == ["wanted"]
    assert engine.fulltext_search("*") == engine.fulltext_search("tod* %") == []
