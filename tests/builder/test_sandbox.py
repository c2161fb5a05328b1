"""What generated code can and cannot do, and how its tests are counted."""

import asyncio
import io
import socket
import zipfile
from dataclasses import replace

import pytest

from cairngraph import errors
from cairngraph.builder import Sandbox, SandboxUnavailable

from .cast import BACKEND, asked, build, data_of, events_of, work

pytestmark = pytest.mark.tools

MIB = 1024 * 1024
SCRIPT = "exports.total = (prices) => prices.reduce((a, b) => a + b, 0);\n"
SCRIPT_TEST = """\
const { test } = require("node:test");
const assert = require("node:assert");
const { total } = require("../basket.js");
test("two", () => assert.equal(total([2, 3]), 5));
test("none", () => assert.equal(total([]), 0));
"""


def python(sandbox, source):
    return sandbox.run(["python3", "main.py"], {"main.py": source})


def test_a_bug_planted_in_node_code_is_sent_back(builder, model, cast, sandbox, small_team, engine):
    engine.update_node(BACKEND, {"delivers": ["*.js"]})
    buggy = SCRIPT.replace("a + b", "a - b")
    cast.drafts[BACKEND] = [work({"basket.js": buggy}), work({"basket.js": SCRIPT})]
    cast.drafts["UnittestAgent"] = [work({"test/basket.test.js": SCRIPT_TEST})]
    done = build(builder, model, sandbox=sandbox)
    assert (done.status, done.scorecard.ctq_score, done.scorecard.verified) == ("complete", 100, 1)
    gates = data_of(events_of(builder, done.build_id), "quality_gate")
    failed, mended = (gate for gate in gates if gate["phase"] == "testing")
    assert (failed["reruns"], failed["checks"][-1]["passed"]) == ([BACKEND], 1)
    assert (mended["passed"], mended["checks"][-1]["passed"]) == (True, 2)
    assert "1 of 2 tests failed" in asked(model, BACKEND)[1].prompt

    with zipfile.ZipFile(io.BytesIO(asyncio.run(builder.archive(done.build_id)))) as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
    run = sandbox.run(["node", "--test", "--test-reporter=tap"], files)
    assert run.exit_status == 0 and "# pass 2" in run.output


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("import os\nos._exit(0)\n", "ended early"),
        ("VALUE = 1\n", "hold no test that runs"),
        ("def test():\n    while True:\n        pass\n", "cap on time"),
    ],
    ids=["exits", "empty", "endless"],
)
def test_tests_that_prove_nothing_fail_the_gate(
    builder, model, cast, sandbox, small_team, source, problem
):
    cast.drafts["UnittestAgent"] = [work({"tests/test_basket.py": source})]
    if problem == "cap on time":
        sandbox = replace(sandbox, seconds=3)
    failed = build(builder, model, sandbox=sandbox, max_reruns=0)
    assert failed.status == "failed" and problem in failed.problem


def test_it_has_a_loopback_of_its_own_and_no_other_network(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        source = f"""
import socket
try:
    socket.create_connection({listener.getsockname()}, 5)
except ConnectionRefusedError:
    print("refused")
with socket.create_server(("127.0.0.1", 0)) as own:
    socket.create_connection(own.getsockname(), 5)
"""
        run = python(sandbox, source)
        assert (run.exit_status, run.output) == (0, "refused\n")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
        socket.create_connection(listener.getsockname(), 5).close()  # as anything outside can


def test_it_shares_no_file_and_no_variable(sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("KEPT_OUTSIDE", "1")
    (tmp_path / "mine").touch()
    source = f"""
import os
print("KEPT_OUTSIDE" in os.environ, os.path.exists({str(tmp_path / "mine")!r}))
print([os.access(folder, os.W_OK) for folder in ("/", "/usr/lib", "/project")])
"""
    assert python(sandbox, source).output == "False False\n[False, False, True]\n"
    with pytest.raises(errors.InvalidArgument, match="is refused"):
        sandbox.run(["python3", "--version"], {"../main.py": ""})


def test_it_caps_time_memory_and_output(sandbox):
    assert python(replace(sandbox, seconds=3), "import time\ntime.sleep(60)").exceeded == "time"
    talker = python(replace(sandbox, output_bytes=1000), "print('x' * 100_000)")
    assert talker.exceeded == "output"

    small = replace(sandbox, memory_bytes=100 * MIB)
    assert python(small, f"b'x' * {50 * MIB}").exit_status == 0
    assert "MemoryError" in python(small, f"b'x' * {200 * MIB}").output
    assert "not implemented" in python(small, "import os\nos.memfd_create('uncounted')").output
    four_processes = f"import os, time\nos.fork(), os.fork()\nheld = b'x' * {50 * MIB}\n"
    assert python(small, f"{four_processes}time.sleep(30)").exceeded == "memory"


def test_without_bubblewrap_nothing_is_run(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxUnavailable, match="bwrap"):
        Sandbox().run(["touch", str(tmp_path / "ran")], {})
    assert list(tmp_path.iterdir()) == []
