"""Text search, and the searches that are built on it."""

import asyncio
import math
import random
from collections import Counter

import pytest

from cairngraph import AsyncGraphEngine, GraphEngine, Index, errors
from cairngraph.journey import JourneyEngine, StageSpec
from cairngraph.limits import SEARCH_TEXT_MAX_BYTES

WORDS = [f"w{number}" for number in range(60)]


@pytest.fixture
def engine(server, tenant):
    with GraphEngine(server.target, tenant=tenant) as engine:
        yield engine


def ids(hits):
    return [hit.node_id for hit in hits]


def bm25(texts, query):
    """The formula, written plainly, for words that stem to themselves."""
    counts = {node_id: Counter(text.split()) for node_id, text in texts.items()}
    mean = sum(each.total() for each in counts.values()) / len(counts)
    scores = Counter()
    for word in set(query.split()):
        having = [node_id for node_id in counts if word in counts[node_id]]
        rarity = math.log(1 + (len(counts) - len(having) + 0.5) / (len(having) + 0.5))
        for node_id in having:
            count, length = counts[node_id][word], counts[node_id].total()
            scores[node_id] += rarity * count * 2.2 / (count + 1.2 * (0.25 + 0.75 * length / mean))
    return dict(scores)


def scores(graph, query, **options):
    return {hit.node_id: hit.score for hit in graph.fulltext_search(query, limit=9999, **options)}


def test_scores_are_bm25_of_each_snapshot_while_the_text_keeps_changing(engine):
    draw, texts, older = random.Random(5), {}, []

    def write(graph, texts):
        for node_id in map(str, draw.sample(range(80), draw.choice([1, 5, 40]))):
            if node_id in texts:
                graph.delete_node(node_id)
                del texts[node_id]
            if draw.random() < 0.7 or not texts:
                texts[node_id] = " ".join(draw.choices(WORDS, k=draw.randint(1, 30)))
                graph.add_node(node_id, ["Note"], {"text": texts[node_id]})

    for turn in range(24):
        with engine.transaction() as tx:
            write(tx, texts)
        if turn % 8 == 0:  # it sees its own writes, and none of those to come
            older.append((engine.transaction(), dict(texts)))
            write(*older[-1])
        for graph, seen in [(engine, texts), *older]:
            query = " ".join(draw.sample(WORDS, 3))
            assert scores(graph, query) == pytest.approx(bm25(seen, query), rel=1e-6)
    for tx, _ in older:
        tx.rollback()


def test_labels_choose_the_statistics_and_a_filter_only_the_hits(engine):
    notes = {"a": "w1 w2", "b": "w1 w1 w3", "c": "w4"}
    for node_id, text in notes.items():
        engine.add_node(node_id, ["Note"], {"text": text, "rank": ord(node_id)})
    engine.add_node("mail", ["Mail"], {"text": "w1"})
    engine.add_node("other", ["Other"], {"text": "w1 w1 w1"})
    engine.add_node("silent", ["Note"], {"rank": 1})
    assert scores(engine, "w1", labels="Note") == pytest.approx(bm25(notes, "w1"))
    both = bm25(notes | {"mail": "w1"}, "w1")
    assert scores(engine, "w1", labels=["Note", "Mail"]) == pytest.approx(both)
    narrowed = scores(engine, "w1", labels=["Note", "Mail"], filters={"rank": ord("a")})
    assert narrowed == pytest.approx({"a": both["a"]})


@pytest.mark.parametrize(
    ("stored", "query"),
    [
        ("The runners were running", "RUNS"),
        ("Le résumé du café", "resume"),
        ("Cafe\u0301 ＡＢＣ", "café"),  # noqa: RUF001
        ("retry_after_seconds", "seconds"),
        ("東京都に住んでいます", "東京"),
        ("भारत की राजधानी", "राजधानी"),
        ("The Who", "the who"),
        (["a list", {"of": "nested maps"}], "map"),
    ],
)
def test_words_are_matched_in_any_form(engine, stored, query):
    engine.add_node("wanted", properties={"text": stored})
    engine.add_node("other", properties={"text": "something else: राज 大阪", "_unsearched": stored})
    assert ids(engine.fulltext_search(query)) == ["wanted"]


def test_a_text_index_chooses_the_properties_and_the_language(engine):
    engine.add_node("de", ["Brief"], {"text": "Die alten Häuser", "absender": "Müller"})
    engine.add_node("en", ["Letter"], {"text": "The old houses", "sender": "Müller"})
    assert ids(engine.fulltext_search("muller")) == ["de", "en"]
    made = engine.create_text_index("Brief", "text", "german")
    assert made == Index("Brief_text", "text", "Brief", ["text"], language="german")
    assert ids(engine.fulltext_search("muller")) == ["en"]
    assert sorted(ids(engine.fulltext_search("Haus house"))) == ["de", "en"]
    assert engine.create_text_index("Brief", ["text"], "german", if_not_exists=True) == made
    with pytest.raises(errors.AlreadyExists, match="drop it first"):
        engine.create_text_index("Brief", ["absender"], if_not_exists=True)
    with pytest.raises(errors.AlreadyExists, match="taken"):
        engine.query("CREATE INDEX Brief_text FOR (n:Other) ON (n.x)")
    assert engine.query("DROP INDEX Brief_text").statistics.indexes_removed == 1
    assert ids(engine.fulltext_search("muller")) == ["de", "en"]
    assert engine.list_indexes() == []


def test_the_records_of_journeys_are_found_only_when_asked_for(engine):
    engine.add_node("note", properties={"text": "a refund"})
    alone, journeys = scores(engine, "refund"), JourneyEngine(engine)
    stages = [StageSpec(name="open", allowed_transitions=["done"]), StageSpec(name="done")]
    journeys.define_journey("refund", stages)
    started = journeys.start("refund").instance_id
    assert scores(engine, "refund") == alone
    assert ids(engine.fulltext_search("refund", "JourneyInstance")) == [started]
    assert ids(engine.fulltext_search("refund", filters={"node_type": "JourneyInstance"})) == [
        started
    ]


def test_a_transaction_conflicts_with_a_write_that_its_search_would_have_found(engine):
    with pytest.raises(errors.Conflict), engine.transaction() as tx:
        assert tx.fulltext_search("outage", "Incident") == []
        engine.add_node(labels=["Incident"], properties={"title": "Outage"})
        tx.add_node(labels=["Incident"], properties={"title": "An outage"})


def test_the_past_and_bad_input_are_refused(engine):
    moment = engine.add_node("a", ["Note"], {"text": "word"}).timestamp
    for field, call in [
        ("as_of", lambda: engine.fulltext_search("word", as_of=moment)),
        ("as_of", lambda: engine.hybrid_search("word", mode="text", as_of=moment)),
        ("text", lambda: engine.fulltext_search("x" * (SEARCH_TEXT_MAX_BYTES + 1))),
        ("k", lambda: engine.fulltext_search("word", limit=10_001)),
        ("mode", lambda: engine.hybrid_search("word", mode="fuzzy")),
        ("hops", lambda: engine.graph_guided_search("a", [1], hops=65)),
        ("query_embedding", lambda: engine.graph_guided_search("a")),
        ("language", lambda: engine.create_text_index("Note", "text", "klingon")),
        ("properties", lambda: engine.create_text_index("Note", [])),
    ]:
        with pytest.raises(errors.InvalidArgument) as refused:
            call()
        assert refused.value.field == field
    with pytest.raises(errors.InvalidArgument, match="as_of"):
        engine.query("CALL db.text.search(null, 'word', 1)", as_of=moment)
    assert engine.fulltext_search("") == engine.fulltext_search("word", limit=0) == []


def fill_estate(engine):
    for node_id, text, vector in [
        ("gateway", "routes requests", [1, 0]),
        ("billing", "charges cards", [0.8, 0.6]),
        ("ledger", "stores charges for ever", [0, 1]),
        ("archive", "cold storage", [0.1, 1]),
        ("island", "unrelated", [0, 1]),
    ]:
        engine.add_node(node_id, ["Service"], {"about": text, "size": len(text)}, embedding=vector)
    engine.add_edge("gateway", "billing", "CALLS")
    engine.add_edge("ledger", "billing", "FEEDS")
    engine.add_edge("ledger", "archive", "CALLS")


def test_hybrid_search_puts_first_what_both_words_and_vectors_favour(engine):
    fill_estate(engine)

    def best(mode):
        return engine.hybrid_search("charges ever", 5, mode=mode, query_embedding=[1, 0.1])

    assert ids(best("vector"))[:2] == ["gateway", "billing"]
    assert ids(best("text")) == ["ledger", "billing"]
    assert ids(best("hybrid")).index("billing") < ids(best("hybrid")).index("gateway")
    assert len(best("hybrid")) == 5


def test_a_guided_search_stays_within_its_hops_and_shows_the_way(engine):
    fill_estate(engine)
    hits = engine.graph_guided_search(seed_node_id="gateway", query_embedding=[0, 2], hops=2, k=10)
    assert [(hit.node.node_id, round(hit.score, 3)) for hit in hits] == [
        ("ledger", 1),
        ("billing", 0.6),
        ("gateway", 0),
    ]
    assert hits[0].path == ["gateway", "billing", "ledger"] and hits[2].path == ["gateway"]
    assert hits[0].path_edge_types == ["CALLS", "FEEDS"]

    def found(hops=3, **options):
        return ids(engine.graph_guided_search("gateway", [0, 1], hops, **options))

    assert found(0) == ["gateway"]
    assert found(direction="outbound") == found(edge_type="CALLS") == ["billing", "gateway"]
    assert found(filters={"about": "cold storage"}) == ["archive"]
    assert found(text="cold")[0] == "archive"
    with pytest.raises(errors.NotFound):
        engine.graph_guided_search("nowhere", [0, 1])


def test_every_search_is_a_procedure(engine):
    fill_estate(engine)

    def found(call):
        return [row["id"] for row in engine.query(f"{call} RETURN elementId(node) AS id")]

    assert found("CALL db.text.search('Service', 'charge', 5) YIELD node") == ["billing", "ledger"]
    assert found(
        "CALL db.text.search(null, 'charge', 1, {filters: {size: {`$in`: [23]}}}) YIELD node"
    ) == ["ledger"]
    assert found("CALL db.vector.search(null, [1, 0], 1, {filters: {size: 12}}) YIELD node") == [
        "archive"
    ]
    assert found(
        "CALL db.hybrid.search('Service', 'x', 1, {mode: 'vector', query_embedding: [1, 0]})"
        " YIELD node"
    ) == ["gateway"]
    (row,) = engine.query(
        "MATCH (seed {about: 'routes requests'}) CALL db.guided.search(seed, [0, 1], 2, 1)"
        " YIELD score, path RETURN score, [n IN path | elementId(n)] AS way"
    )
    assert row == {"score": 1.0, "way": ["gateway", "billing", "ledger"]}
    near = "CALL db.guided.search('gateway', [0, 1], 3, 5, {edge_type: 'CALLS', label: 'Service'})"
    assert found(f"{near} YIELD node") == ["billing", "gateway"]
    for options in (
        "{fliter: {}}",
        "{filters: 1}",
        "{mode: 'x'}",
        "{seed_nodes: [1]}",
        "{query_embedding: 1}",
    ):
        with pytest.raises(errors.InvalidArgument):
            engine.query(f"CALL db.hybrid.search(null, 'x', 1, {options})")


def test_agents_with_text_and_no_vector_are_found_as_dicts(server, tenant):
    async def main():
        async with AsyncGraphEngine(server.target, tenant=tenant) as client:
            for name, phase, about in [
                ("architect", "planning", "Designs payment services"),
                ("writer", "planning", "Writes copy"),
                ("tester", "testing", "Tests payments"),
            ]:
                await client.nodes.create(
                    node_id=name, node_type="AgentType", domain="web", phase=phase, about=about
                )
            return await client.search.hybrid(
                query="Build me a payments app",
                node_types=["AgentType"],
                filters={"domain": "web", "phase": "planning"},
                limit=20,
            )

    agents = asyncio.run(main())
    assert (agents[0]["id"], agents[0]["phase"]) == ("architect", "planning")
    assert agents[0]["score"] > 0 and "tester" not in [agent["id"] for agent in agents]
