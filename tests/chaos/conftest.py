"""A cluster that faults can be done to, shared by the tests of a module."""

import shutil

import pytest

import harness
from cairngraph import GraphEngine
from cairngraph_ops.chaos.cluster.load import Load
from cairngraph_ops.chaos.cluster.rig import running


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    harness.require_raft()
    root = tmp_path_factory.mktemp("rig")
    with running(root) as rig:
        yield rig
    shutil.rmtree(root)


@pytest.fixture
def rig(shared_rig):
    """Three nodes and two routers, whole at the start of the test and mendable at its end."""
    logged = {process: len(process.output()) for process in shared_rig.processes}
    yield shared_rig
    try:
        shared_rig.heal()
    finally:
        output = "".join(each.output()[logged.get(each, 0) :] for each in shared_rig.processes)
        print(output)  # pytest shows it if the test failed
    assert "Traceback" not in output


@pytest.fixture
def graph(rig, tenant):
    """A GraphEngine on an empty graph in `rig`."""
    with GraphEngine(rig.target(), tenant=tenant) as engine:
        yield engine


@pytest.fixture
def load(request, rig, tenant):
    """Clients at work in `rig`: on every workload, or those that the test's parameter names."""
    with Load(rig, tenant, seed=1, only=getattr(request, "param", ())) as load:
        load.wait_for_progress(operations=5)
        yield load


@pytest.fixture
def anomalies(rig, load):
    """Mend `rig`, let `load` go on a little, and return all that is wrong in what it saw."""

    def conclude():
        rig.heal()
        load.wait_for_progress(operations=5)
        verdict = load.finish()
        if verdict.not_checked and not verdict.anomalies:
            harness.missing(verdict.not_checked[0])
        return [str(anomaly) for anomaly in verdict.anomalies]

    return conclude
