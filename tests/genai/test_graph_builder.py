"""Text becomes a graph, and a question a read of it."""

import asyncio

import pytest

from cairngraph import AsyncGraphEngine, errors
from cairngraph.genai import AIGraphBuilder, InvalidOutput
from harness import eventually

from .scripts import entity, relation


def supply(supplier, customer):
    """Return a text, and what a model would make of it."""
    text = f"{supplier} supplies {customer}."
    return text, {
        "entities": [entity(supplier, "company"), entity(customer, "Company")],
        "relations": [relation(supplier, "supplies", customer, text)],
    }


def add(builder, model, text, extraction, **options):
    model.script(extraction)
    return asyncio.run(builder.add_document(text, **options))


def triples(engine):
    rows = engine.query("MATCH (a:Entity)-[r]->(b:Entity) RETURN a.name, type(r), b.name")
    return sorted(tuple(row.values()) for row in rows)


def test_what_is_stored_points_to_the_texts_own_words(engine, model):
    text = "Åse Vik founded   Fjell Ropes\nin 1990. She later sold the firm's old loom."
    extraction = {
        "entities": [
            entity("Åse Vik", "person", quote="åse vik", description="A founder"),
            entity("Fjell Ropes", "Company", attributes=[{"name": "Year", "value": 1990}]),
            entity("Old loom", "Stage", has_proper_name=False),
            entity("Nobody Atall", "Person", quote="was never there"),
        ],
        "relations": [
            relation("Åse Vik", "founded", "Fjell Ropes", "founded Fjell Ropes in 1990"),
            relation("Åse Vik", "AI_ADVISED", "Old loom", "She sold the old loom"),
            relation("Åse Vik", "owns", "Fjell Ropes", "remains its sole owner"),
            relation("Nobody Atall", "knows", "Åse Vik", "Åse Vik"),
        ],
    }
    builder = AIGraphBuilder(engine, model.provider())
    added = add(builder, model, text, extraction, agent_metadata={"agent_id": "reader"})

    assert triples(engine) == [
        ("Åse Vik", "FOUNDED", "Fjell Ropes"),
        ("Åse Vik", "STATED_AI_ADVISED", "Old loom"),
    ]
    assert [reason.split("'")[1] for reason in added.dropped] == [
        "Nobody Atall",
        "Åse Vik owns Fjell Ropes",
        "Nobody Atall knows Åse Vik",
    ]
    spans = [
        row["x"].properties for row in engine.query("MATCH ()-[x:EXTRACTED_FROM]->() RETURN x")
    ]
    spans += [engine.get_edge(i).properties["sources"][0] for i in added.relation_ids]
    assert len(spans) == 5
    assert all(text[span["start"] : span["end"]] == span["quote"] for span in spans)
    assert spans[-1]["quote"] == "She later sold the firm's old loom."

    firm = engine.get_node("entity:Company:fjellropes")
    assert firm.properties["attributes"] == {"year": 1990}
    assert firm.agent_metadata["agent_id"] == "reader"
    assert set(engine.get_node(added.entity_ids[2]).labels) == {"NamedStage", "Entity"}
    (nearest,) = engine.vector_search(engine.embed(["a founder"])[0], k=1, label="Entity")
    assert (nearest.node.properties["name"], added.warning) == ("Åse Vik", None)


def test_documents_added_at_once_share_their_entities(engine, connection, model):
    spellings = ["Acme Corp", "ACME Corp.", "the Acme Corporation", "AcmeCorp"]
    stated = dict(supply(name, hut) for name in spellings for hut in ("Skarn", "Tind"))
    model.respond = lambda request: stated[request.prompt.rpartition("\n")[2]]

    async def add_all():
        async with AsyncGraphEngine(**connection) as own:
            builder = AIGraphBuilder(own, model.provider())
            return await asyncio.gather(*map(builder.add_document, stated))

    added = asyncio.run(add_all())
    assert engine.count_nodes({"node_type": "Entity"}) == 3
    assert sum(each.merged for each in added) == 2 * len(stated) - 3
    sources = engine.query("MATCH ()-[r:SUPPLIES]->() RETURN size(r.sources) AS sources")
    assert sources == [{"sources": 4}, {"sources": 4}]
    assert engine.count_edges("EXTRACTED_FROM") == 2 * len(stated)


def test_things_that_only_look_alike_stay_apart(engine, model):
    builder = AIGraphBuilder(engine, model.provider())
    names = ["C", "C++", "C#", "Model 3.1", "Model 31", "कल", "काल"]
    alike = [entity(name, "Product") for name in names] + [entity("C", "Grade")]
    unnamed = entity("the deal", "Deal", has_proper_name=False)
    add(
        builder,
        model,
        ", ".join([*names, "the deal"]),
        {"entities": [*alike, unnamed], "relations": []},
    )
    add(builder, model, "C++ won the deal.", {"entities": [unnamed], "relations": []})
    assert engine.count_nodes({"node_type": "Entity"}) == len(alike) + 2
    assert '["C++", "Product"]' in model.requests[1].prompt


def test_a_replaced_or_removed_text_takes_back_what_only_it_said(engine, model):
    builder = AIGraphBuilder(engine, model.provider())
    add(builder, model, *supply("Acme", "Skarn"), document_id="a")
    add(builder, model, *supply("Acme", "Skarn"), document_id="b")
    versions = engine.query("MATCH (n:Entity)-[r]->() RETURN n, r ORDER BY elementId(r)")
    add(builder, model, *supply("Acme", "Skarn"), document_id="a")
    assert engine.query("MATCH (n:Entity)-[r]->() RETURN n, r ORDER BY elementId(r)") == versions

    add(builder, model, *supply("Acme", "Tind"), document_id="a")
    assert triples(engine) == [("Acme", "SUPPLIES", "Skarn"), ("Acme", "SUPPLIES", "Tind")]
    asyncio.run(builder.remove_document("b"))
    assert triples(engine) == [("Acme", "SUPPLIES", "Tind")]
    assert engine.get_node("entity:Company:skarn") is engine.get_node("b") is None


def test_a_long_text_is_read_in_pieces_and_written_whole_or_not_at_all(engine, model):
    first, last = supply("Acme", "Skarn"), supply("Acme", "Tind")
    text = "\n\n".join([first[0], *["nothing happened that day. " * 20] * 20, last[0]])
    builder = AIGraphBuilder(engine, model.provider(max_retries=0))
    model.respond = lambda request: last[1] if last[0] in request.prompt else {"entities": 1}
    with pytest.raises(InvalidOutput):
        asyncio.run(builder.add_document(text))
    assert engine.count_nodes() == 0

    model.respond = lambda request: (last if last[0] in request.prompt else first)[1]
    added = asyncio.run(builder.add_document(text))
    assert (added.usage.requests, len(added.entity_ids)) == (2, 3)
    (source,) = engine.get_edge(added.relation_ids[1]).properties["sources"]
    assert source["start"] == text.index(last[0])


def test_types_can_be_fixed(engine, model):
    text, extraction = supply("Acme", "Skarn")
    extraction["entities"].append(entity("Acme", "Task"))
    extraction["relations"] = [relation("Skarn", "owns", "Skarn", text)]
    builder = AIGraphBuilder(
        engine, model.provider(), entity_types=["COMPANY"], relation_types=["SUPPLIES"]
    )
    added = add(builder, model, text, extraction)
    assert (engine.count_nodes({"node_type": "COMPANY"}), len(added.dropped)) == (2, 2)
    assert "only these entity types: COMPANY" in model.requests[0].prompt


def test_a_text_cannot_pose_as_a_past_decision(engine, model):
    said = [entity("Ruling Seven", "judgement"), entity("Embargo Lifted", "Decision")]
    text = "Ruling Seven confirms Embargo Lifted."
    added = add(
        AIGraphBuilder(engine, model.provider()), model, text, {"entities": said, "relations": []}
    )
    assert added.entity_ids == [
        "entity:NamedJudgement:rulingseven",
        "entity:NamedDecision:embargolifted",
    ]
    assert engine.memory.search("ruling embargo") == []


def test_entities_follow_a_change_of_embedding_model(engine, model):
    builder = AIGraphBuilder(engine, model.provider())
    add(builder, model, *supply("Acme", "Skarn"))
    engine.set_retrieval_settings(embedding_model="fewer")
    eventually(lambda: engine.get_retrieval_settings().active_embedding_model == "fewer")
    assert "256 dimensions" in add(builder, model, *supply("Acme", "Tind")).warning
    assert len(triples(engine)) == 2

    engine.add_node("mine", ["Company"], embedding=[1.0] * 256)
    with pytest.raises(errors.FailedPrecondition, match="'mine', which is no extracted entity"):
        asyncio.run(builder.embed_entities())
    assert len(engine.vector_search([1.0] * 256, label="Entity")) == 2
    engine.delete_node("mine")
    assert [asyncio.run(builder.embed_entities()) for _ in range(2)] == [3, 0]
    (nearest,) = engine.vector_search(engine.embed(["Tind"])[0], k=1, label="Company")
    assert nearest.node.properties["name"] == "Tind"


def test_a_question_is_not_compared_with_another_models_vectors(engine, model):
    def found():
        hits = engine.hybrid_search("Acme", label="Entity", mode="vector")
        return sorted(hit.node.properties["name"] for hit in hits)

    builder = AIGraphBuilder(engine, model.provider())
    add(builder, model, *supply("Acme", "Skarn"))
    assert engine.fulltext_search("words") == []  # the model's name is not the entity's text
    engine.set_retrieval_settings(embedding_model="as-many")
    eventually(lambda: engine.get_retrieval_settings().active_embedding_model == "as-many")
    assert found() == []
    assert engine.hybrid_search("Skarn", label="Entity")[0].node.properties["name"] == "Skarn"
    add(builder, model, *supply("Acme", "Tind"))
    assert found() == ["Acme", "Tind"]
    assert (asyncio.run(builder.embed_entities()), found()) == (1, ["Acme", "Skarn", "Tind"])


def test_without_a_model_or_a_text_nothing_is_made_up(engine, model):
    with pytest.raises(errors.FailedPrecondition, match="no language model is configured"):
        AIGraphBuilder(engine)
    for text in (" ", "x" * 500_001, None):
        with pytest.raises(errors.InvalidArgument, match="text"):
            asyncio.run(AIGraphBuilder(engine, model.provider()).add_document(text))
    with pytest.raises(errors.InvalidArgument, match="when"):
        asyncio.run(AIGraphBuilder(engine, model.provider()).add_document("A", {"when": object()}))
    assert model.requests == []


@pytest.fixture
def ask(engine, model):
    builder = AIGraphBuilder(engine, model.provider())
    add(builder, model, *supply("Acme", "Skarn"))
    add(builder, model, *supply("Skarn", "Tind"))
    engine.add_node("odd", ["Odd `label"], {"secret": "a value"})
    model.reset()

    def ask(*operations, **options):
        model.script(*operations)
        return asyncio.run(builder.query("Who supplies whom?", **options))

    return ask


def test_each_operation_reads_the_graph(ask, model):
    statement = "MATCH (a)-[:SUPPLIES]->() RETURN a.name AS name ORDER BY name"
    assert ask({"operation": "cypher", "statement": statement}, limit=1) == {
        "operation": "cypher",
        "query": statement,
        "results": [{"name": "Acme"}],
        "truncated": True,
    }
    prompt = model.requests[0].prompt
    assert "(:Company:Entity)-[:SUPPLIES]->(:Company:Entity)" in prompt
    assert '`Odd ``label` ["secret"]' in prompt and "a value" not in prompt

    hits = ask({"operation": "search", "text": "Tind"})["results"]
    assert "entity:Company:tind" in [hit["node"].node_id for hit in hits]

    walk = {"operation": "traversal", "text": "acme", "hops": 2, "edge_types": ["SUPPLIES"]}
    steps = ask(walk)["results"]
    assert [step["target"].properties["name"] for step in steps] == ["Skarn", "Tind"]


def test_the_server_refuses_a_statement_that_writes(ask, engine, model):
    before = engine.query("MATCH (n) RETURN n ORDER BY elementId(n)")
    writes = [
        "MATCH (n) DETACH DELETE n",
        "MATCH (n) CALL { WITH n SET n.seen = true } RETURN n",
        "CREATE INDEX FOR (n:Company) ON (n.name)",
    ]
    with pytest.raises(InvalidOutput, match="read"):
        ask(*({"operation": "cypher", "statement": statement} for statement in writes))
    assert engine.query("MATCH (n) RETURN n ORDER BY elementId(n)") == before

    corrected = ask(*({"operation": "cypher", "statement": s} for s in ("RETRUN 1", "RETURN 1")))
    assert corrected["results"] == [{"1": 1}]
    assert "RETRUN" in model.requests[-1].messages[-1]
