"""The examples in Go, TypeScript and Java, and the manual's grpcurl commands, against a cluster."""

import os
import re
import secrets
import select
import shutil
import socket
import socketserver
import subprocess
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import harness
from cairngraph import GraphEngine
from cairngraph.journey import JourneyEngine
from cairngraph_ops.local.launch import launch_cluster
from cairngraph_ops.process import addresses

pytestmark = [pytest.mark.tools, pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[2]
ADMIN_KEY = secrets.token_hex(32)
ENV = {
    "CAIRNGRAPH_API_KEY": ADMIN_KEY,
    # Compiling gRPC and Go's own library is most of the time here, and these shorten it.
    "CGO_ENABLED": "0",
    "GOFLAGS": "'-gcflags=all=-N -l -dwarf=false' -ldflags=-w -buildvcs=false -tags=grpcnotrace",
    "GOGC": "off",
    "GOMEMLIMIT": "1GiB",
}
# The programs that an example needs, how it is built, and how it is run on an address. The
# quickest to build comes first. Java's build runs `true`, to download what running takes.
EXAMPLES = {
    "typescript": (["npm"], "npm ci --no-audit && npm run build", "npm start --silent {}"),
    "go": (["go"], "go generate && go build -o tour", "./tour {}"),
    "java": (
        ["mvn", "javac"],
        "mvn -B -q compile exec:exec -Dexec.executable=true",
        "mvn -B -q exec:java -Dexec.args={}",
    ),
}
TOUR = """\
added checkout
added drain-pool
added rotate-keys
already exists: checkout
query: drain-pool covers checkout
by vector: drain-pool 0.99
by text: rotate-keys
change: EVENT_TYPE_NODE_ADDED
change: EVENT_TYPE_NODE_ADDED
change: EVENT_TYPE_NODE_ADDED
change: EVENT_TYPE_EDGE_ADDED
left the change stream
change: EVENT_TYPE_NODE_UPDATED
journey: 1 journey_started
journey: 2 stage_entered
journey: 3 task_created
left the journey's stream
journey: 4 task_resolved
journey: 5 stage_entered
journey: 6 journey_completed
"""


def shell(script, cwd):
    # buf is in the Python environment, which may never have been activated.
    path = os.pathsep.join([os.environ["PATH"], sysconfig.get_path("scripts")])
    result = subprocess.run(
        ["bash", "-euc", script],
        cwd=cwd,
        env=os.environ | ENV | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def require(*programs):
    for name in programs:
        if not shutil.which(name):
            harness.missing(f"{name} is not on PATH")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Builds all the examples at once, in a copy that has nothing else but the public protos."""
    root = tmp_path_factory.mktemp("examples")
    shutil.copytree(ROOT / "proto/cairngraph/v1", root / "proto/cairngraph/v1")
    products = shutil.ignore_patterns("bin", "gen", "node_modules", "dist", "target")

    def build(language):
        folder = root / "examples" / language
        shutil.copytree(ROOT / "examples" / language, folder, ignore=products)
        shell(EXAMPLES[language][1], folder)
        return folder

    with ThreadPoolExecutor(len(EXAMPLES)) as pool:
        yield {language: pool.submit(build, language) for language in EXAMPLES}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    harness.require_raft()
    env = {"CAIRNGRAPH_ADMIN_KEY": ADMIN_KEY}
    with launch_cluster(tmp_path_factory.mktemp("cluster"), env=env) as launched:
        yield launched


@contextmanager
def relay(address, cuts):
    """Yield an address that leads to `address`, but hangs up rather than pass on the first of
    `cuts` in an answer, and then takes that one off the list."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(addresses.split(address)) as router:
                other_end = {self.request: router, router: self.request}
                while True:
                    for end in select.select(list(other_end), [], [])[0]:
                        if not (data := end.recv(65536)):
                            return
                        if end is router and cuts and cuts[0] in data:
                            del cuts[0]
                            return
                        other_end[end].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield addresses.join(*server.server_address)
        finally:
            server.shutdown()


@pytest.mark.parametrize("language", EXAMPLES)
def test_an_example_does_its_tour_though_answers_are_lost(built, cluster, language):
    programs, _, command = EXAMPLES[language]
    require(*programs)
    # In the answers to two writes and a query, in a change, and in a journey's last event.
    cuts = [b"drain-pool", b"rotate-keys", b"Drain the", b"example-", b"journey_completed"]
    with relay(cluster.address, cuts) as address:
        printed = shell(command.format(address), built[language].result()).stdout
    assert not cuts

    # Maven puts escape codes around a program's output even in batch mode.
    heading, _, tour = printed.replace("\x1b[0m", "").partition("\n")
    assert tour == TOUR
    tenant = heading.removeprefix("tenant ")
    with GraphEngine(cluster.target, tenant=tenant, api_key=ADMIN_KEY) as engine:
        checkout, runbook = engine.get_node("checkout"), engine.get_node("drain-pool")
        assert (checkout.properties, checkout.version) == ({"tier": 0}, 2)
        assert runbook.properties["embedding"] == [0.9, 0.1, 0]
        assert runbook.agent_metadata == {"agent_id": f"{language}-example"}
        assert len(engine.traverse("drain-pool", "COVERS").edges) == 1
        (rollout,) = JourneyEngine(engine).list_instances()
        assert (rollout.entity_id, rollout.stage) == ("checkout", "shipped")


def test_the_grpcurl_commands_of_the_manual(cluster, tmp_path):
    require("grpcurl")
    section = (ROOT / "docs/grpc.md").read_text().partition("## grpcurl")[2]
    script, refused = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    script = script.replace("127.0.0.1:7800", cluster.address)
    result = shell(f"{script}\n! {refused}", tmp_path)

    for shown in (
        "cairngraph.v1.JourneyService",
        "map<string, .cairngraph.v1.Value> properties",
        '"status": "SERVING"',
        '"string_value": "DRAIN THE POOL"',
        '"score": 0.6',
        '"event_type": "EVENT_TYPE_NODE_ADDED"',
    ):
        assert shown in result.stdout
    assert '"kind": "ERROR_KIND_NOT_FOUND"' in result.stderr
    with GraphEngine(cluster.target, tenant="acme", api_key=ADMIN_KEY) as engine:
        assert engine.get_node("drain-pool").properties["embedding"] == [3, 4]
