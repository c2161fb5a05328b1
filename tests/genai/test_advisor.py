"""A model advises on journeys, and decides nothing."""

import asyncio
from functools import partial

import pytest

from cairngraph import AsyncGraphEngine, errors
from cairngraph.journey import (
    OVERRIDE_RATE_QUERY,
    AsyncJourneyEngine,
    JourneyAIAdvisor,
    JourneyEngine,
    StageSpec,
)
from harness import eventually
from harness.models import Hang

from .scripts import advising


@pytest.fixture
def je(engine):
    je = JourneyEngine(engine)
    je.define_journey(
        journey_type="purchase",
        stages=[
            StageSpec(name="draft", allowed_transitions=["review"]),
            StageSpec(
                name="review",
                allowed_transitions=["paid", "draft"],
                requires_hitl=True,
                advise=True,
            ),
            StageSpec(name="paid"),
        ],
    )
    return je


def in_review(je, **context):
    instance_id = je.start(journey_type="purchase", context=context).instance_id
    je.advance(instance_id=instance_id, to_stage="review", notes="Sent by post")
    return instance_id


def reject(je, instance_id):
    (task,) = je.list_hitl(instance_id=instance_id)
    je.resolve_hitl(task.task_id, decision="reject", to_stage="draft", rationale="No receipt")


def test_the_model_reads_this_instances_trail_and_the_patterns(je, engine, model):
    instance_id = in_review(je, euros=900)
    in_review(je, note="another instance")
    advisor = JourneyAIAdvisor(je, model.provider(), instructions="Pay up to 1,000.")
    model.script(advising("advance", "paid", "Small sum."))
    asyncio.run(advisor.advise(instance_id))
    reject(je, instance_id)

    model.script(advising("advance", "paid"), advising("hold", "draft", confidence=7))
    model.script(advising("hold", "draft", "Wait for the receipt."))
    advice = asyncio.run(advisor.advise(instance_id, [{"won": 3}], facts={"season": "winter"}))
    request = model.requests[1]
    assert '{"won": 3}' in request.system and "Pay up to 1,000." in request.system
    for told in ('"euros": 900', "Sent by post", "Small sum.", "No receipt", "winter"):
        assert told in request.prompt
    assert "another instance" not in request.text
    assert "must be one of ['review']" in model.requests[2].messages[-1]

    edge = engine.get_edge(advice.advice_id)
    assert (edge.edge_type, edge.source_id) == ("AI_ADVISED", instance_id)
    wanted = advising("hold", "draft", "Wait for the receipt.") | {"model": "gpt-4o"}
    assert {name: edge.properties[name] for name in wanted} == wanted
    assert engine.count_edges("AI_ADVISED") == 2


def test_each_entry_is_advised_once_and_its_gate_stays_shut(je, engine, deployment, model):
    instance_ids = [in_review(je, number=number) for number in range(4)]
    key = engine.create_key(["journey:read", "journey:advise"]).secret
    model.respond = lambda request: advising("advance", "paid", confidence=1)

    async def two_advisors():
        async with AsyncGraphEngine(deployment.target, api_key=key) as own:
            advisor = JourneyAIAdvisor(AsyncJourneyEngine(own), model.provider())
            work = partial(advisor.work, None, lambda each: [each.context], until_idle=True)
            return await asyncio.gather(work(), work())

    assert sum(asyncio.run(two_advisors())) == engine.count_edges("AI_ADVISED") == 4
    assert {r.system[-2] for r in model.requests} == set("0123")
    assert {je.status(each).stage for each in instance_ids} == {"review"}
    assert [task.advice.recommended for task in je.list_hitl()] == ["paid"] * 4


def test_a_dispatch_outlasts_a_failing_model_and_a_dead_advisor(je, engine, model):
    in_review(je)
    advisor = JourneyAIAdvisor(je, model.provider())
    assert asyncio.run(advisor.work(until_idle=True)) == engine.count_edges("AI_ADVISED") == 0
    assert je.replay_pending_ai_dispatches().pending == 1

    async def die_while_asking():
        hang = Hang()
        model.reset()
        model.script(hang)
        working = asyncio.create_task(advisor.work(lease_seconds=1))
        await asyncio.to_thread(eventually, lambda: model.requests)
        working.cancel()

    asyncio.run(die_while_asking())
    model.respond = lambda request: advising("escalate", "review")
    eventually(lambda: asyncio.run(advisor.work(until_idle=True)))
    assert engine.count_edges("AI_ADVISED") == 1
    assert je.replay_pending_ai_dispatches().pending == 0


def test_advice_about_a_stage_that_has_been_left_is_not_recorded(je, engine, model):
    instance_id = je.start(journey_type="purchase").instance_id

    def too_late(request):
        je.advance(instance_id=instance_id, to_stage="review")
        return advising("advance", "review")

    model.script(too_late, advising("hold", "review"))
    advisor = JourneyAIAdvisor(je, model.provider())
    assert asyncio.run(advisor.advise(instance_id)).action_type == "hold"
    assert engine.count_edges("AI_ADVISED") == 1

    je.resolve_hitl(je.list_hitl()[0].task_id, decision="approve", to_stage="paid")
    with pytest.raises(errors.FailedPrecondition, match="is completed"):
        asyncio.run(advisor.advise(instance_id))


def test_the_override_rate_counts_each_decision_once(je, engine, model):
    advisor = JourneyAIAdvisor(je, model.provider())
    model.respond = lambda request: advising("advance", "paid")
    instance_id = in_review(je)
    for decision, to_stage in [("reject", "draft"), ("reject", "draft"), ("approve", "paid")]:
        for _ in range(2):
            asyncio.run(advisor.advise(instance_id))
        je.resolve_hitl(je.list_hitl()[0].task_id, decision=decision, to_stage=to_stage)
        if to_stage == "draft":
            je.advance(instance_id=instance_id, to_stage="review")
    reject(je, in_review(je))  # without advice, so it overrides none
    assert engine.query(OVERRIDE_RATE_QUERY) == [
        {"jtype": "purchase", "ai_calls": 6, "judged": 3, "overrides": 2, "override_pct": 33.3}
    ]


def test_an_override_is_a_decision_against_the_advice(je, engine):
    def overrides():
        return sum(row["overrides"] for row in engine.query(OVERRIDE_RATE_QUERY))

    def is_override(instance_id, decision, to_stage):
        before, (task,) = overrides(), je.list_hitl(instance_id=instance_id)
        je.resolve_hitl(task.task_id, decision=decision, to_stage=to_stage)
        return overrides() > before

    for *advice, decision, to_stage, expected in [
        ("advance", "draft", "reject", "draft", False),
        ("advance", "draft", "approve", "paid", True),
        ("hold", "review", "approve", "paid", True),
        ("escalate", "review", "approve", "paid", False),
        ("escalate", "paid", "reject", "draft", True),
    ]:
        instance_id = in_review(je)
        je.record_advice(instance_id, *advice)
        assert is_override(instance_id, decision, to_stage) == expected, advice

    instance_id = je.start(journey_type="purchase").instance_id
    je.record_advice(instance_id, "advance", "review")
    je.advance(instance_id=instance_id, to_stage="review")
    assert not is_override(instance_id, "approve", "paid")  # that advice had been followed
