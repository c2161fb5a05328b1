"""Agents and nodes are killed while items go through three stages.

CAIRNGRAPH_TEST_RELAY_ITEMS=1000 runs it at full size.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cairngraph import GraphEngine
from cairngraph_ops.chaos.history import Operation, Outcome, Stopwatch
from cairngraph_ops.chaos.workloads.relay import Complete, ReadRelay, Relay
from harness import eventually

pytestmark = pytest.mark.long

ITEMS = int(os.environ.get("CAIRNGRAPH_TEST_RELAY_ITEMS", 200))
AGENTS = 8
KILLS = 6
OUTPUTS = """
    MATCH (i:Item) OPTIONAL MATCH (o:Output)-[:MADE_FROM]->(i)
    WITH i, o.stage AS stage ORDER BY stage
    WITH i, collect(stage) AS stages
    RETURN i.stage AS at, stages, count(*) AS items"""


def test_each_output_is_written_once_while_agents_and_nodes_die(cluster, tenant):
    def start_agent():
        program = Path(__file__).with_name("relay_agent.py")
        return subprocess.Popen([sys.executable, program, cluster.target, tenant])

    def outputs_reach(count):
        eventually(lambda: engine.count_nodes({"node_type": "Output"}) >= count, seconds=200)

    with GraphEngine(cluster.target, tenant=tenant) as engine:
        engine.add_nodes(labels=["Item"], properties={"stage": ["extract"] * ITEMS})
        agents = [start_agent() for _ in range(AGENTS)]
        try:
            for turn in range(KILLS):
                outputs_reach(3 * ITEMS * (turn + 1) // (KILLS + 2))
                agents[turn].kill()
                agents.append(start_agent())
                if turn % 2 == 0:
                    status = eventually(lambda: (now := engine.cluster_status()).settled and now)
                    os.kill(status.servers[turn // 2].pid, signal.SIGKILL)
            outputs_reach(3 * ITEMS)
            assert [agent.poll() for agent in agents[KILLS:]] == [None] * AGENTS
        finally:
            for agent in agents:
                agent.kill()
                agent.wait()
        stages = ["enrich", "extract", "link"]
        assert engine.query(OUTPUTS) == [{"at": "done", "stages": stages, "items": ITEMS}]
        assert engine.count_nodes() == 4 * ITEMS


def test_the_chaos_workload_notices_each_kind_of_wrong_output():
    def anomalies(outcome, stage, outputs):
        relay = Relay(Stopwatch(int))
        relay.history.operations += [
            Operation(Complete(0, 0, token=1), 1, 2, outcome),
            Operation(
                ReadRelay(0, {0: stage}, [Complete(0, 0, t) for t in outputs]), 3, 4, Outcome.OK
            ),
        ]
        return {anomaly.kind for anomaly in relay.check()}

    assert anomalies(Outcome.OK, 1, [1]) == anomalies(Outcome.UNKNOWN, 0, []) == set()
    assert anomalies(Outcome.OK, 1, [1, 2]) == {"extra output"}
    assert anomalies(Outcome.OK, 1, []) == {"missing output", "lost write"}
    assert anomalies(Outcome.FAILED, 1, [1]) == {"failed write took effect"}
