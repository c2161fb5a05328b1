"""Step contracts, the outbox, scoped state and events."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cairngraph import errors
from cairngraph.journey import JourneyEngine, StageSpec, StepContract, Transition
from cairngraph.values import Vector
from cairngraph_router.journeys import contracts
from harness import eventually

from .stories import begin, edges, path, story, visit

TEXT = {"type": "object", "required": ["text"], "properties": {"text": {"pattern": "^[a-z]+$"}}}


def one_step(edge=None, **contract):
    failure = {edge: "failed"} if edge else {}
    work = StageSpec("work", ["done"], step=StepContract(**contract), **failure)
    return [work, StageSpec("done"), *([StageSpec("failed")] if edge else [])]


def test_outputs_carry_their_run_and_feed_the_next_step(je, graph):
    stages = [
        StageSpec("write", ["check"], step=StepContract(output_schema=TEXT)),
        StageSpec("check", ["done"], step=StepContract(input_schema={"required": ["write"]})),
        StageSpec("done"),
    ]
    one = begin(je, stages, context={"topic": "cairns"})
    with pytest.raises(errors.FailedPrecondition, match="the step of 'write' is ready"):
        je.advance(one, "check")
    je.complete_step(je.claim_step(), {"text": "stones"})
    step = je.claim_step(stages="check")
    assert step.input == {"topic": "cairns", "write": {"text": "stones"}}
    assert step.instance.outputs["write"].run_id == step.instance.run_id
    assert je.claim_step() is None
    with graph.transaction() as tx:
        tx.add_node("verdict")
        JourneyEngine(tx).complete_step(step)
    assert path(graph, one) == ["check", "done"] and graph.get_node("verdict")
    assert not graph.query("MATCH (step:JourneyStep) RETURN step")


def test_workers_share_the_outbox_and_each_step_runs_once(je):
    je.define_journey("case", one_step())
    started, seen = [je.start("case").instance_id for _ in range(20)], []
    handlers = {"work": lambda step: seen.append(step.instance_id)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: je.work(handlers, until_idle=True), range(4)))
    assert sorted(seen) == sorted(started) and not je.list_instances(status="running")


def test_retries_keep_the_steps_state_and_then_take_the_edge(je, graph):
    one = begin(je, one_step("on_failure", retries=1, retry_delay_seconds=0.05))
    first = je.claim_step()
    je.update_state(one, step_state={"page": 3}, step=first)
    assert visit(je.fail_step(first, "flaky")).step_status == "waiting"
    second = je.claim_step(wait_seconds=20)
    assert (second.attempt, second.state, second.last_error) == (2, {"page": 3}, "flaky")
    assert second.idempotency_key == first.idempotency_key
    je.fail_step(second, "broken")
    (move,) = edges(graph, one, "ADVANCED_TO")
    assert (move["to_stage"], move["trigger"], move["notes"]) == ("failed", "failure", "broken")


def test_a_timeout_fires_though_the_lease_is_held(je, graph):
    one = begin(je, one_step("on_timeout", timeout_seconds=0.05, retries=1))
    attempts = [je.claim_step(lease_seconds=600, wait_seconds=20) for _ in range(2)]
    eventually(lambda: path(graph, one) == ["failed"])
    for step in attempts:
        for late in (je.renew_step, je.complete_step):
            with pytest.raises(errors.LeaseLost):
                late(step)


def test_a_failure_takes_no_edge_but_its_own(je):
    one = begin(je, one_step("on_timeout", output_schema=TEXT))
    done = je.complete_step(je.claim_step(), {"text": "Upper"}, context={"kept": False})
    assert not done.accepted and "at $.text, 'Upper' does not match" in done.problem
    stuck = je.status(one)
    assert (visit(stuck).step_status, stuck.outputs, stuck.context) == ("failed", {}, {})
    assert je.claim_step() is None
    with pytest.raises(errors.FailedPrecondition, match="is failed"):
        je.advance(one, "done")
    je.retry_step(one)
    assert je.complete_step(je.claim_step(), {"text": "lower"}).instance.stage == "done"


def test_bad_input_takes_its_edge_or_refuses_the_move(je):
    je.define_journey("strict", one_step(input_schema=TEXT))
    with pytest.raises(errors.InvalidArgument, match="'text' is a required property"):
        je.start("strict")
    assert (
        je.status(begin(je, one_step("on_schema_violation", input_schema=TEXT))).stage == "failed"
    )
    spoiled = je.start("case", context={"text": "fine"}).instance_id
    je.update_state(spoiled, {"text": None})
    assert je.claim_step() is None and je.status(spoiled).stage == "failed"


def test_a_step_can_reject_its_input(je):
    begin(je, one_step("on_rejection", retries=3))
    assert je.fail_step(je.claim_step(), "not mine", reject=True).stage == "failed"


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "thing"},
        {"$ref": "other.json"},
        {"pattern": "(?=x)"},
        {"patternProperties": {"a": {}}},
        {"allOf": [{"unevaluatedItems": False}]},
        {"$ref": "#/none"},
        {"$id": "urn:a", "not": {"$id": "//["}},
        {"$ref": "#/required/x", "required": ["text"]},
        {"$ref": "#/default", "default": {"patternProperties": {"^(a+)+$": {}}}},
        {"type": [{"n": n} for n in range(10_000)]},  # which the library compares in pairs
    ],
)
def test_a_schema_that_cannot_be_used_is_refused(je, schema):
    with pytest.raises(errors.InvalidArgument, match="not a usable JSON Schema"):
        je.define_journey("case", one_step(output_schema=schema))


BACKTRACKING = {"$schema": "https://json-schema.org/draft/2020-12/schema", "pattern": "^(a+)+$"}


@pytest.mark.parametrize("schema", [{"$ref": "#"}, {"properties": {"text": BACKTRACKING}}])
def test_no_schema_holds_the_router_up(je, schema):
    begin(je, one_step(output_schema=schema))
    assert not je.complete_step(je.claim_step(), {"text": "a" * 60 + "!"}).accepted


def test_a_schema_of_few_keywords_and_much_work_runs_out_of_time(monkeypatch):
    monkeypatch.setattr(contracts, "SCHEMA_MAX_SECONDS", 0.05)
    schema = {"properties": {"all": {"contains": {"enum": list(range(50_000))}}}}
    assert "seconds to check" in contracts._find_violation(schema, {"all": [-1] * 100_000})


def test_a_schema_can_name_its_parts_and_nan_is_not_a_number(je):
    score = {"$anchor": "score", "type": "number", "minimum": 0, "maximum": 1, "multipleOf": 0.5}
    fields = {"pattern": {"$ref": "#score"}, "patternProperties": {"$ref": "#/$defs/score"}}
    schema = {"$id": "urn:example:scores", "$defs": {"score": score}, "properties": fields}
    begin(je, one_step(output_schema=schema, retries=1))
    assert "nan is not" in je.complete_step(je.claim_step(), {"pattern": float("nan")}).problem
    assert je.complete_step(je.claim_step(), {"pattern": 0.5, "patternProperties": 1}).accepted


def test_a_vector_is_an_array(je):
    three = {"type": "array", "items": {"type": "number"}, "minItems": 3}
    begin(je, one_step(output_schema={"properties": {"embedding": three}}, retries=1))
    assert "too short" in je.complete_step(je.claim_step(), {"embedding": Vector([1, 2])}).problem
    assert je.complete_step(je.claim_step(), {"embedding": Vector([1, 2, 3])}).accepted


def test_an_event_of_ones_own_is_marked_in_the_graph(je, graph):
    je.append_event(begin(je, one_step()), "progress")
    marked = graph.query("MATCH (e:JourneyEvent {custom: true}) RETURN e.event_type AS name")
    assert [row["name"] for row in marked] == ["progress"]


def test_a_worker_that_wakes_after_its_lease_writes_nothing(je, graph):
    one = begin(je, one_step())
    sleeper = je.claim_step(lease_seconds=0.05)
    heir = je.claim_step(wait_seconds=20)
    assert (heir.attempt, heir.last_error) == (2, "the lease of attempt 1 ran out")
    with pytest.raises(errors.LeaseLost), graph.transaction() as tx:
        tx.add_node("ghost")
        JourneyEngine(tx).complete_step(sleeper, {"by": "sleeper"})
    with pytest.raises(errors.LeaseLost):
        je.append_event(one, "progress", step=sleeper)
    assert je.complete_step(heir, {"by": "heir"}).instance.outputs["work"].value == {"by": "heir"}
    assert graph.get_node("ghost") is None


def test_a_step_that_is_not_idempotent_is_never_handed_out_twice(je):
    one = begin(je, one_step("on_timeout", idempotent=False, retries=3))
    je.claim_step(lease_seconds=0.05)
    eventually(lambda: je.claim_step() or je.status(one).stage == "failed")
    assert story(je, one).count("step_started") == 1


def test_an_output_is_kept_when_a_guard_holds_the_step_up(je, graph):
    way = Transition("done", "outputs.work.run_id = run_id AND EXISTS { (:Ready) }")
    one = begin(je, [StageSpec("work", [way], step=StepContract()), StageSpec("done")])
    done = je.complete_step(je.claim_step(), {"n": 1})
    assert done.accepted and "refuses" in done.problem and je.claim_step() is None
    graph.add_node(labels=["Ready"])
    assert je.advance(one).stage == "done"


def test_shared_state_outlives_a_run_and_its_stamps_cannot_be_forged(je):
    first = begin(je, one_step(), entity_id="doc")
    je.complete_step(je.claim_step(), {"text": "old"}, share_as="draft", shared_state={"runs": 1})
    second = je.start("case", "doc")
    assert second.shared_state["draft"]["run_id"] == je.status(first).run_id != second.run_id
    assert second.shared_state["runs"] == 1 and not je.start("case", "other").shared_state
    with pytest.raises(errors.InvalidArgument, match="only the server stamps"):
        je.update_state(second.instance_id, shared_state={"draft": {"run_id": second.run_id}})


def test_an_ai_dispatch_waits_in_the_outbox_until_it_is_answered(je, graph, holder):
    advisor, key_id = holder("journey:advise")
    one = begin(
        je, [StageSpec("ask", ["done"], advise=True, requires_hitl=True), StageSpec("done")]
    )
    assert je.claim_step() is None
    with pytest.raises(errors.PermissionDenied):
        advisor.claim_step()
    advisor.fail_step(advisor.claim_step(kind="advice"), "no such model", permanent=True)
    assert advisor.claim_step(kind="advice") is None
    replay = advisor.replay_pending_ai_dispatches()
    assert (replay.replayed, replay.pending) == (1, 1)
    advisor.fail_step(advisor.claim_step(kind="advice"), "overloaded")
    dispatch = advisor.claim_step(kind="advice", wait_seconds=20)
    advice = advisor.record_advice(one, "advance", "done", step=dispatch)
    with pytest.raises(errors.LeaseLost):
        advisor.record_advice(one, "advance", "done", step=dispatch)
    assert [edge["key_id"] for edge in edges(graph, one, "AI_ADVISED")] == [key_id]
    assert je.list_hitl()[0].advice.advice_id == advice.advice_id
    assert advisor.replay_pending_ai_dispatches().pending == 0


def test_events_resume_after_any_cursor_and_end_with_the_journey(je):
    one = begin(je, one_step())
    step = je.claim_step()
    with pytest.raises(errors.InvalidArgument, match="server's own"):
        je.append_event(one, "task_resolved")
    with je.watch(one) as live:
        seen = [next(live) for _ in range(3)]
        je.append_event(one, "phase_start", {"n": 1}, step=step)
        seen.append(next(live))
        je.complete_step(step)
        seen += live
    assert [event.sequence for event in seen] == [1, 2, 3, 4, 5, 6, 7]
    assert [(e.event_type, e.stage, e.data) for e in seen if e.custom] == [
        ("phase_start", "work", {"n": 1})
    ]
    for place, event in enumerate(seen, 1):
        assert list(je.watch(one, event.cursor)) == seen[place:]
    with pytest.raises(errors.InvalidArgument, match="cursor"):
        list(je.watch(je.start("case").instance_id, seen[0].cursor))
