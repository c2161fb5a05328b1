"""`cairngraph build` and `cairngraph worker`, as processes that are stopped and killed."""

import asyncio
import json
import os
import signal
import subprocess
import zipfile

import pytest

from cairngraph.builder import PHASES
from cairngraph.journey import JourneyEngine, StageSpec
from harness import eventually, http_get
from harness.commands import COMMAND, cairngraph
from harness.models import Fail, Hang
from telemetry.collector import Collector

from .cast import BACKEND, CODE, FILES, PROMPT, agent_of, asked, data_of, events_of, work

pytestmark = pytest.mark.long

# The last agent of each phase, so that where a phase has several, it is half done.
VICTIMS = [
    "ArchitectureAgent",
    "APIDevelopmentAgent",
    BACKEND,
    "SecurityQAAgent",
    "DocumentationAgent",
]


@pytest.fixture
def env(deployment, tenant, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = {"AT": deployment.target, "TENANT": tenant, "RUN_CODE": "0"}
    return model.environment() | {f"CAIRNGRAPH_{name}": value for name, value in own.items()}


@pytest.fixture
def spawn(env):
    processes = []

    def start(*arguments, **variables):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        process = subprocess.Popen(
            [*COMMAND, *arguments], env=os.environ | env | variables, **pipes
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        with process:
            process.kill()


def hang_once(model, cast, agent, field):
    """Keep back one answer to an agent, and return a list that is filled when it is asked."""
    hung = []

    def respond(request):
        if not hung and agent_of(request) == agent and request.wants(field):
            hung.append(Hang(then=cast(request)))
            return hung[0]
        return cast(request)

    model.respond = respond
    return hung


def test_a_build_killed_in_each_phase_repeats_no_finished_step(
    spawn, env, builder, engine, model, cast, tmp_path
):
    arguments = [PROMPT, "--build-id=first"]
    kills = []  # how many requests there had been, and who had finished
    for phase, agent in zip(PHASES, VICTIMS, strict=True):
        hung = hang_once(model, cast, agent, "unmet")  # its draft is written, and not committed
        process = spawn("build", *arguments, "--lease-seconds=2")
        eventually(lambda hung=hung, process=process: hung or process.poll() is not None)
        process.kill()
        assert process.wait() == -signal.SIGKILL, process.stdout.read()
        assert asyncio.run(builder.status("first")).phase == phase
        assert not FILES[agent].keys() & asyncio.run(builder.files("first")).keys()
        trail = JourneyEngine(engine).list_events("first")
        finished = [each["agent"] for each in data_of(trail, "agent_output")]
        kills.append((len(model.requests), finished))
        arguments = ["--resume=first"]
    printed = cairngraph("build", *arguments, "--json", env=env).stdout

    events = events_of(builder, "first")
    told = [{"event_type": event.event_type, "data": event.data} for event in events]
    assert list(map(json.loads, printed.splitlines())) == told
    assert [each["phase"] for each in data_of(events, "phase_start")] == list(PHASES)
    agents = [each["agent"] for each in data_of(events, "agent_output")]
    assert len(agents) == len(set(agents)) == 9
    for victim, (count, finished) in zip(VICTIMS, kills, strict=True):
        assert finished == agents[: agents.index(victim)]
        later = model.requests[count:]
        assert agent_of(later[0]) == victim
        assert not any(agent_of(each) in finished or each.wants("needs") for each in later)
    with zipfile.ZipFile(tmp_path / "basket-totals.zip") as archive:
        assert set(archive.namelist()) == {path for agent in agents for path in FILES[agent]}

    model.requests.clear()
    second = cairngraph("build", "Add up what is in a basket", env=env)
    assert "Project basket-totals, recalling basket-totals\n" in second.stdout
    assert PROMPT in asked(model, "IdeationAgent")[0].prompt
    assert second.stderr == "Wrote basket-totals-2.zip\n"


def test_a_build_goes_on_after_a_stall_and_a_checkpoint(spawn, env, model, cast, small_team):
    model.script(Fail(401))
    new = [PROMPT, "--build-id=b", "--checkpoint=implementation"]
    stalled = cairngraph("build", *new, env=env, status=1).stderr
    assert "the build has stalled" in stalled and "401" in stalled and "--resume b " in stalled

    cast.drafts[BACKEND] = [work({"basket.py": CODE}, "Done.\x1b[2J")]
    process = spawn("build", "--resume=b")
    lines = []
    while "Checkpoint" not in "".join(lines):
        lines.append(process.stdout.readline())
        assert lines[-1], lines
    assert f"  {BACKEND}: Done.\\u001b[2J\n" in lines
    process.send_signal(signal.SIGINT)
    assert "--resume b " in process.stdout.read() and process.wait() == 130

    done = cairngraph("build", "--resume=b", "--decide=approve", "--to=out/basket", env=env)
    assert "Score 50 of 100, not verified" in done.stdout
    with open("out/basket/basket.py") as file:
        assert file.read() == CODE
    cairngraph("build", "--resume=b", "--to=b.zip", env=env | {"CAIRNGRAPH_MODEL": ""})
    assert sorted(os.listdir()) == ["b.zip", "out"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["build", PROMPT, "--model="], 1, "no language model is configured: name one with"),
        (["worker", "--model="], 1, "no language model is configured"),
        (["build", PROMPT, "--to=."], 1, "exists: name a new ZIP or folder"),
        (["build", "--resume=absent"], 1, "'absent'"),
        (["build", PROMPT, f"--to={__file__}/out"], 1, "is no folder that can be written to"),
        (["build"], 2, "either a prompt or --resume"),
    ],
)
def test_what_cannot_work_starts_nothing(env, engine, arguments, status, message):
    assert message in cairngraph(*arguments, env=env, status=status).stderr
    assert engine.count_nodes() == 0


@pytest.mark.parametrize("deployment", ["cluster"], indirect=True)
def test_a_worker_serves_builds_and_advice(spawn, env, engine, model, cast, small_team):
    advice = {"reasoning": "Small.", "action_type": "advance", "recommended": "paid"}
    je = JourneyEngine(engine)
    review = StageSpec("review", ["paid"], requires_hitl=True, advise=True)
    je.define_journey("purchase", [review, StageSpec("paid")])
    with Collector() as collector:
        endpoint = collector.http_endpoint
        worker = spawn(
            "worker", "--instructions=Pay up to 9.", OTEL_EXPORTER_OTLP_ENDPOINT=endpoint
        )
        address = worker.stdout.readline().strip().rpartition("http://")[2]
        assert http_get(address, "/readyz")[0] == 200
        no_model = env | {"CAIRNGRAPH_MODEL": ""}
        assert "Wrote basket" in cairngraph("build", PROMPT, "--no-work", env=no_model).stderr
        metrics = http_get(address, "/metrics")[1]
        assert 'worker_runs_total{handler="package",kind="step",outcome="returned"} 1' in metrics

        model.script(hang := Hang(then=advice | {"confidence": 0.9}))
        je.start("purchase", instance_id="p")
        eventually(lambda: "Pay up to 9." in model.requests[-1].system)
        worker.terminate()  # with work in hand
        eventually(lambda: http_get(address, "/readyz")[0] == 503)
        hang.release.set()
        assert worker.wait(60) == 0, worker.stdout.read()
    (task,) = je.list_hitl()
    assert (task.instance_id, task.advice.recommended) == ("p", "paid")
    assert {"step implementation_agent", "advice review"} <= {s.name for s in collector.spans}
    assert {span.resource["service.name"] for span in collector.spans} == {"cairngraph-worker"}
    assert b"basket" not in collector.received
