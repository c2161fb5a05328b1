"""Whole programs on a cluster: those written for purple8_graph, and the manual's."""

import ast
import asyncio
import re
from pathlib import Path

import pytest

from cairngraph.cdc import CDCEmitter, EventBus, EventType
from cairngraph.genai import AIGraphBuilder
from cairngraph.journey import JourneyAIAdvisor, JourneyEngine, StageSpec
from harness.models import ToolCall

from .scripts import advising, citing, entity, relation


@pytest.fixture
def deployment(cluster):
    return cluster


def test_outcomes_become_patterns_and_advice_is_heard_on_the_bus(engine, tenant, model):
    je, provider = JourneyEngine(engine), model.provider()
    stages = [StageSpec(name="negotiation", allowed_transitions=["contract-review"])]
    je.define_journey(
        journey_type="sales-cycle", stages=[*stages, StageSpec(name="contract-review")]
    )
    je.start(journey_type="sales-cycle", instance_id="ji:9871-abc")
    model.respond = lambda request: advising("advance", "contract-review")

    async def program():
        advisor = JourneyAIAdvisor(journey_engine=je, provider=provider)
        await advisor.advise(instance_id="ji:9871-abc")
        engine.add_edge(
            edge_id="outcome:9871-abc",
            edge_type="OUTCOME",
            source_id="ji:9871-abc",
            target_id="ji:9871-abc",
            properties={
                "result": "won",
                "closed_at": "2026-03-25T16:00:00Z",
                "revenue": 2_000_000,
                "cycle_days": 47,
            },
        )
        patterns = engine.query(
            """
            MATCH (ji:JourneyInstance {journey_type: $jtype})-[o:OUTCOME {result: "won"}]->()
            MATCH (ji)-[ai:AI_ADVISED]->(s)
            RETURN ai.action_type, ai.recommended, avg(o.cycle_days) AS avg_cycle
            ORDER BY avg_cycle ASC LIMIT 5
            """,
            {"jtype": "sales-cycle"},
        )
        bus = EventBus()
        CDCEmitter(engine, bus, tenant_id=tenant)
        async with bus.subscribe(tenant_id=tenant) as queue:
            result = await advisor.advise(instance_id="ji:9871-abc", few_shot_patterns=patterns)
            while True:
                event = await queue.get()
                is_edge = event.event_type == EventType.EDGE_ADDED
                if is_edge and event.data.get("edge_type") == "AI_ADVISED":
                    return result, event

    result, event = asyncio.run(program())
    assert '"ai.recommended": "contract-review", "avg_cycle": 47.0' in model.requests[1].system
    assert event.entity_id == result.advice_id
    assert event.data["properties"]["recommended"] == result.recommended == "contract-review"


def test_a_text_becomes_a_graph_that_answers_a_question(engine, model):
    model.script(
        {
            "entities": [
                entity("GlobalParts", "Company"),
                entity("Acme Corp", "Company"),
                entity("Deal", "Deal", has_proper_name=False),
                entity("Sarah Chen", "Person"),
                entity("Acme Procurement", "Board"),
            ],
            "relations": [
                relation("GlobalParts", "supplies", "Acme Corp", "supply agreement"),
                relation("Deal", "brokered by", "Sarah Chen", "brokered by"),
                relation("Deal", "approvedBy", "Acme Procurement", "approved by"),
            ],
        },
        {"operation": "cypher", "statement": "MATCH (s)-[:SUPPLIES]->() RETURN s.name AS supplier"},
    )

    async def program():
        builder = AIGraphBuilder(engine, model.provider())
        await builder.add_document(
            """
            GlobalParts signed a 12-month supply agreement with Acme Corp.
            The deal was brokered by Sarah Chen and approved by the Acme procurement board.
            """,
            metadata={"source": "contracts-2026-q1"},
        )
        return await builder.query(
            "Which suppliers have active contracts with more than two of our top accounts?"
        )

    result = asyncio.run(program())
    assert (result["operation"], result["results"]) == ("cypher", [{"supplier": "GlobalParts"}])
    assert engine.query(
        """
        MATCH (:Company)-[:SUPPLIES]->(:Company)-[:EXTRACTED_FROM]->(d:Document),
              (p:Person)<-[:BROKERED_BY]-(:Deal)-[:APPROVED_BY]->(:Board)
        RETURN p.name, d.source
        """
    ) == [{"p.name": "Sarah Chen", "d.source": "contracts-2026-q1"}]


def test_the_manuals_examples_run(engine, model, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/models.md").read_text()
    source = "\n".join(re.findall(r"```py\n(.*?)```", page, re.DOTALL))
    source = source.replace('GraphEngine("./data")', "the_engine")
    for name, value in model.environment().items():
        monkeypatch.setenv(name, value)
    model.script(
        ToolCall("in_stock", {"part": "rope"}),
        {"part": "rope", "quantity": 6},
        {
            "entities": [entity("Fjell Ropes Ltd", "Company"), entity("Skarn hut", "Hut")],
            "relations": [relation("Fjell Ropes Ltd", "supplies", "Skarn hut", "supplies")],
        },
        {"operation": "traversal", "text": "Skarn hut"},
        citing("40 ropes a year"),
        *[advising("advance", "paid")] * 2,
    )
    program = compile(source, "models.md", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    asyncio.run(eval(program, {"__name__": __name__, "the_engine": engine}))
    printed = capsys.readouterr().out
    assert ": 40 ropes a year" in printed
    assert "'ai_calls': 2, 'judged': 1, 'overrides': 1, 'override_pct': 50.0" in printed
