"""Adding, replacing and deleting documents, and finding them."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cairngraph import AddedDocuments, AsyncGraphEngine, GraphEngine, errors
from cairngraph_router.documents import chunking, names
from harness import eventually

from .conftest import ADMIN_KEY
from .library import DOCUMENTS, MODES, QUESTION, ids, links

FILLER = "Nothing much happens on this page. " * 300


def test_documents_are_nodes_and_every_mode_finds_only_them(engine):
    assert engine.add_documents(DOCUMENTS) == AddedDocuments(12, 0, 0, None)
    node = engine.get_node("town")
    assert (list(node.labels), set(node.properties)) == (["Document"], {"title", "text"})
    for mode in MODES:
        for label in (None, "Document"):
            hits = engine.hybrid_search("Tarvik port", k=50, label=label, mode=mode)
            assert (hits[0].node_id, hits[0].passage) == ("town", DOCUMENTS[2]["text"])
            assert all("Document" in hit.node.labels for hit in hits)
    assert engine.hybrid_search("automobile", mode="text") == []
    assert ids(engine.hybrid_search("automobile", k=1, mode="hybrid")) == ["town"]
    (vector,) = engine.embed(["automobile"], as_queries=True)
    assert ids(engine.vector_search(vector, k=1)) == ["town"]
    assert ids(engine.graph_guided_search("mira", vector, k=1)) == ["town"]
    with pytest.raises(errors.InvalidArgument, match="embedded by 'words', with 512"):
        engine.vector_search([1, 0], label="Document")
    engine.add_node("own", ["Other"], embedding=[1, 0])
    assert ids(engine.vector_search([1, 0])) == ["own"]
    assert ids(engine.vector_search(vector, k=1)) == ["town"]
    assert ids(engine.hybrid_search("automobile", k=1)) == ["town"]


def test_every_search_by_vector_finds_documents_under_any_of_their_labels(engine):
    engine.add_documents([{**each, "labels": ["Page"]} for each in DOCUMENTS])
    (vector,) = engine.embed(["automobile"], as_queries=True)

    def check(expected):
        for label in (None, "Document", "Page"):
            assert ids(engine.vector_search(vector, len(expected), label)) == expected
            for options in ("", ", {}"):  # the servers start on a call that has none
                rows = engine.query(
                    f"CALL db.vector.search($label, $vector, $k{options}) YIELD node"
                    " RETURN elementId(node) AS id",
                    {"label": label, "vector": vector, "k": len(expected)},
                )
                assert [row["id"] for row in rows] == expected

    check(["town"])
    engine.add_node("small", ["Point"], embedding=[1, 0])
    check(["town"])
    with pytest.raises(errors.InvalidArgument, match="'Point' have 2"):
        engine.vector_search(vector, label="Point")
    engine.add_node("twin", ["Document", "Page"], embedding=vector)
    check(["twin", "town"])


def test_a_vector_of_another_size_does_not_count_against_a_node(engine):
    engine.add_documents(DOCUMENTS)
    engine.add_node("plain", ["Note"], {"text": "zeppelin"})
    engine.add_node("placed", ["Note"], {"text": "zeppelin"}, embedding=[1, 0])
    hits = engine.hybrid_search("zeppelin", k=2, mode="hybrid")
    assert [(hit.node_id, hit.score) for hit in hits] == [("placed", 1), ("plain", 1)]


def test_a_blank_document_is_near_nothing(engine):
    engine.add_documents([DOCUMENTS[2], {"id": "blank", "text": " "}])
    assert ids(engine.hybrid_search("automobile", mode="vector")) == ["town"]


def test_a_long_gap_between_words_is_read_once():
    """Read again from each of its places, it would stop the router for hours."""
    assert set(names.find_names("Alpha" + " " * 1_000_000 + ".Beta")) == {"alpha", "beta"}


def test_links_do_not_depend_on_order_or_batches(engine, server, tenant):
    engine.add_documents(DOCUMENTS[:4])
    assert links(engine) == [
        ("firm", "ABOUT", "named:quillon works"),
        ("firm", "MENTIONS", "named:mira ostrand"),
        ("mira", "ABOUT", "named:mira ostrand"),
        ("mira", "MENTIONS", "named:tarvik"),
        ("tide", "ABOUT", "named:tidal power"),
        ("tide", "MENTIONS", "named:tidal"),
        ("tide", "MENTIONS", "named:turbines"),
        ("town", "ABOUT", "named:tarvik"),
        ("town", "MENTIONS", "named:tidal power"),
    ]
    for seed, threads in enumerate((1, 1, 4)):
        shuffled = DOCUMENTS[:4][:: 1 - 2 * seed] if threads == 1 else DOCUMENTS[:4]
        with (
            GraphEngine(server.target, tenant=f"{tenant}-{seed}", api_key=ADMIN_KEY) as other,
            ThreadPoolExecutor(threads) as pool,
        ):
            list(pool.map(other.add_documents, ([each] for each in shuffled)))
            assert links(other) == links(engine)


def test_adding_again_replaces_and_embeds_only_what_changed(engine, endpoint):
    engine.add_documents(DOCUMENTS)
    engine.add_edge("firm", "town", "SITED_IN")
    before = links(engine)
    endpoint.reset()
    assert engine.add_documents(DOCUMENTS) == AddedDocuments(0, 0, 12, None)
    assert (endpoint.embedded, links(engine), engine.get_node("firm").version) == ([], before, 1)

    changed = {"_id": "tide", "title": "Kennels", "text": "a dog", "year": 2001}
    assert engine.add_documents([changed, DOCUMENTS[0]]) == AddedDocuments(0, 1, 1, None)
    assert endpoint.embedded == [("words", "Kennels\na dog")]
    assert engine.get_node("tide").properties == {"title": "Kennels", "text": "a dog", "year": 2001}
    assert engine.get_node("named:turbines") is None
    assert ("firm", "SITED_IN", "town") in links(engine)
    assert ids(engine.hybrid_search("hound", k=1, mode="vector")) == ["tide"]
    assert engine.hybrid_search("turbines", k=1, mode="vector")[0].score == pytest.approx(0)


@pytest.mark.parametrize(
    "delete",
    [
        lambda engine: engine.delete_documents(["long", "absent"]),
        lambda engine: engine.delete_node("long", detach=True),
        lambda engine: engine.query("MATCH (d:Document {title: 'Long'}) DETACH DELETE d"),
        lambda engine: engine.purge(node_id="long"),
    ],
)
def test_a_deleted_document_leaves_no_chunk_to_be_found(engine, delete):
    engine.add_documents([{"id": "long", "title": "Long", "text": "dog. " * 3000}, DOCUMENTS[2]])
    delete(engine)
    for mode in MODES:
        assert ids(engine.hybrid_search("dog port", k=1, mode=mode)) == ["town"]
    engine.add_node("long", ["Note"])
    assert ids(engine.hybrid_search("dog", mode="vector")) == ["town"]


def test_deleting_every_document_leaves_an_empty_graph(engine):
    engine.add_documents(DOCUMENTS)
    engine.add_node("plain")
    assert engine.delete_documents([*(each["id"] for each in DOCUMENTS), "plain"]) == 12
    assert (engine.count_nodes(), engine.count_edges()) == (1, 0)


def test_a_text_that_is_edited_in_place_is_never_found_by_its_old_vectors(engine):
    engine.add_documents(DOCUMENTS)
    engine.update_node("town", {"text": "a doctor"})
    assert engine.hybrid_search("automobile", k=1, mode="vector")[0].score == pytest.approx(0)
    eventually(lambda: ids(engine.hybrid_search("physician", k=1, mode="vector")) == ["town"])


def test_a_long_document_is_one_hit_and_quotes_the_part_that_answers(engine):
    engine.set_retrieval_settings(chunk_size=16)
    text = f"{FILLER * 2}\n\nThe doctor came at last.\n\n{FILLER}"
    engine.add_documents([{"id": "long", "text": text}, *DOCUMENTS])
    for mode, question in (("vector", "physician"), ("text", "doctor"), ("graph", "physician")):
        hit = engine.hybrid_search(question, mode=mode)[0]
        assert hit.node_id == "long" and "The doctor came" in hit.passage and len(hit.passage) <= 64
    assert len(set(ids(engine.hybrid_search("nothing much happens", k=5, mode="vector")))) == 5
    engine.add_documents([{"id": "long", "text": "a dog"}])
    assert engine.hybrid_search("happens", k=1, mode="vector")[0].score == pytest.approx(0)


def test_a_filter_or_a_limited_key_gets_its_own_far_documents(engine, server):
    near = [{"id": f"near-{n}", "text": f"dog {n}", "owner": "many"} for n in range(400)]
    far = [{"id": f"far-{n}", "text": f"x{n}", "owner": "few", "labels": "Few"} for n in range(6)]
    engine.add_documents(near + far)
    secret = engine.create_key("*", labels="Few").secret
    with GraphEngine(server.target, api_key=secret) as limited:
        for mode in ("vector", "graph"):
            for hits in (
                engine.hybrid_search("dog", k=5, filters={"owner": "few"}, mode=mode),
                engine.hybrid_search("dog", k=5, label="Few", mode=mode),
                limited.hybrid_search("dog", k=5, mode=mode),
            ):
                assert [hit.node.properties["owner"] for hit in hits] == ["few"] * 5
        with pytest.raises(errors.PermissionDenied, match="'Document'"):
            limited.add_documents([{"id": "new", "text": "x", "labels": "Few"}])
        assert limited.delete_documents("near-0") == 0


def test_a_node_without_a_vector_is_judged_by_its_words(engine):
    engine.add_documents(DOCUMENTS)
    engine.add_node("task", ["Task"], {"note": "repair the quay at the port"})
    assert ids(engine.hybrid_search("quay port", k=2, mode="hybrid")) == ["task", "town"]


@pytest.mark.parametrize(
    ("document", "error", "message"),
    [
        ({"text": "x"}, errors.InvalidArgument, "'id' or '_id'"),
        ({"id": "a"}, errors.InvalidArgument, "'text'"),
        ({"id": "", "text": "x"}, errors.InvalidArgument, "id must not be empty"),
        ({"id": "a", "text": 5}, errors.InvalidArgument, "text must be a string"),
        ({"id": "named:a", "text": "x"}, errors.InvalidArgument, "named entities"),
        ({"id": "a", "text": "", "properties": {"text": ""}}, errors.InvalidArgument, "its own"),
        ({"id": "taken", "text": "x"}, errors.AlreadyExists, "is no document"),
    ],
)
def test_a_bad_document_is_named_and_its_batch_is_not_written(engine, document, error, message):
    engine.add_node("taken")
    with pytest.raises(error, match=message) as refused:
        engine.add_documents([DOCUMENTS[0], document])
    assert (refused.value.row, engine.count_nodes()) == (1, 1)


def test_the_async_engine_does_the_same(server, endpoint, tenant):
    async def use():
        async with AsyncGraphEngine(server.target, tenant=tenant, api_key=ADMIN_KEY) as engine:
            await engine.add_documents([*DOCUMENTS, {"id": 7, "text": ""}])
            assert "mira" in ids(await engine.hybrid_search(QUESTION, k=2))
            assert await engine.delete_documents("7") == 1

    asyncio.run(use())


@settings(deadline=None)
@given(st.text(st.sampled_from("ab .\n#é語。\u2003"), max_size=600), st.integers(16, 40))
def test_chunks_fit_and_cover_the_text(text, size):
    pieces = [text[start:end] for start, end in chunking.split(text, size)]
    assert all(len(piece.encode()) <= 4 * size for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("In Oslo, she met J. R. Hale.", {"oslo", "j r hale"}),
        ("He was Duke of Saxony", {"duke of saxony", "duke", "saxony"}),
        ("Water boils. So does water in São Tomé", {"sao tome"}),
        ("see [[night shift|this]] and [rota](a/rota.md)", {"night shift", "rota"}),
        ("# Rota\nAda Zu\u0308rn", {"rota", "ada zurn"}),
        ("caused by INC-4432", {"inc 4432", "inc"}),
    ],
)
def test_names(text, keys):
    assert set(names.find_names(text)) == keys
