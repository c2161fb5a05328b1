"""Journeys on a cluster whose processes are killed."""

import itertools

import pytest

from cairngraph import GraphEngine, errors
from cairngraph.journey import JourneyEngine, SLAPolicy, StageSpec, StepContract
from cairngraph_core.model.slots import shard_of, slot_of
from cairngraph_ops.chaos.cluster.event_log import read_cases
from cairngraph_ops.chaos.cluster.kinds import Kind
from cairngraph_ops.chaos.cluster.replay import Replay
from cairngraph_ops.chaos.cluster.rig import SHARDS, id_on_shard
from harness import eventually

pytestmark = pytest.mark.long

BREACHES = "MATCH (ji)-[:SLA_BREACHED]->() RETURN ji.id AS id ORDER BY id"


def waiting(seconds):
    return [StageSpec("wait", ["end"], sla=SLAPolicy(seconds=seconds)), StageSpec("end")]


def test_a_finished_step_is_not_run_again_after_everything_restarts(rig, graph, tenant):
    je, runs = JourneyEngine(graph), []
    stages = [
        StageSpec("draft", ["review"], step=StepContract()),
        StageSpec("review", ["end"], requires_hitl=True, advise=True),
        StageSpec("end"),
    ]
    je.define_journey("case", stages)
    one = je.start("case").instance_id
    je.work({"draft": lambda step: runs.append(step.attempt)}, until_idle=True)
    with GraphEngine(rig.target(), tenant=f"{tenant}-b") as other:
        JourneyEngine(other).define_journey("case", waiting(1))
        JourneyEngine(other).start("case")
        for process in rig.processes:
            process.kill()
        rig.heal()
        # Nobody has called about that tenant's journeys since.
        assert len(eventually(lambda: other.query(BREACHES))) == 1
    je.work({"draft": lambda step: runs.append(step.attempt)}, until_idle=True)
    assert je.claim_step(kind="advice").instance_id == one
    je.resolve_hitl(je.list_hitl()[0].task_id, "approve")
    assert (runs, je.status(one).status) == ([1], "completed")


def test_after_a_failover_a_start_is_the_same_instance_and_timers_fire_once(rig, graph):
    je = JourneyEngine(graph)
    je.define_journey("quick", waiting(3600))
    je.define_journey("late", waiting(1))
    finished = je.start("quick", request_id="start")
    je.advance(finished.instance_id, "end")
    shard = shard_of(slot_of(finished.instance_id), SHARDS)
    leader = rig.nodes[rig.leader_of(shard)]
    late = sorted(id_on_shard(shard, f"late-{number}") for number in range(10))
    for instance_id in late:
        je.start("late", instance_id=instance_id)
    with je.watch(late[-1]) as events:
        leader.kill()
        rig.routers[0].kill()
        assert je.start("quick", request_id="start") == finished
        eventually(lambda: len(graph.query(BREACHES)) >= len(late))
        je.advance(late[-1], "end")
        assert [event.sequence for event in events] == [1, 2, 3, 4, 5]
    assert [row["id"] for row in graph.query(BREACHES)] == late
    assert len(je.list_instances("quick")) == 1


def test_hospital_cases_replay_while_processes_are_killed(rig, tenant, test_data):
    cases = read_cases(test_data / "eventlog-sepsis" / "sepsis.csv")
    assert (len(cases), sum(map(len, cases.values())), "NA" in cases) == (1050, 15_214, True)
    some = dict(itertools.islice(cases.items(), 16))
    result = Replay(rig, tenant, some).run([Kind.KILL], seed=1, clients=4, say=print)
    assert result.faults and not result.problems


def test_an_event_log_with_a_row_missing_its_activity_is_refused(tmp_path):
    (log := tmp_path / "log.csv").write_text("case:concept:name,concept:name\n1,a\n\n1,\n")
    with pytest.raises(errors.InvalidArgument, match="line 4"):
        read_cases(log)
