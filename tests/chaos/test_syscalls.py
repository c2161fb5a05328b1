"""The production servers, watched and thwarted at their system calls by strace."""

import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest

import harness
from cairngraph import GraphEngine, errors
from cairngraph_ops.local.launch import launch_server

pytestmark = pytest.mark.long

MARK = "a-value-to-look-for"


@contextmanager
def traced(pids, directory, inject):
    """Yield a function that returns, for each process, its log writes and syncs so far."""
    if shutil.which("strace") is None:
        harness.missing("strace is not installed")
    paths = [directory / f"{pid}.trace" for pid in pids]
    options = ["-f", "-y", "-s4096", "-etrace=pwrite64,fdatasync,fsync", f"-einject={inject}"]
    tracers = [
        subprocess.Popen(
            ["strace", *options, "-o", path, "-p", str(pid)], stderr=subprocess.PIPE, text=True
        )
        for pid, path in zip(pids, paths, strict=True)
    ]
    try:
        for tracer in tracers:
            if "attached" not in (said := tracer.stderr.readline()):
                harness.missing(f"strace may not attach: {said}")
        yield lambda: [path.read_text() for path in paths]
    finally:
        for tracer in tracers:
            tracer.terminate()
            tracer.communicate()


def has_synced_the_mark(trace):
    # strace prints a call's result before it lets the process go on. One log has one call at a
    # time, though a thread's exit may split its line in two.
    write = rf"pwrite64\((\d+<[^>]+\.segment>), [^\n]*{MARK}"
    sync = r"fdatasync\(\1(\)| <unfinished.*fdatasync resumed>\)) += 0"
    return re.search(f"{write}.*{sync}", trace, re.DOTALL) is not None


def test_a_majority_has_synced_before_the_acknowledgement(engine, tmp_path):
    pids = [server.pid for server in engine.cluster_status().servers]

    # Each sync is held up, so an answer that did not wait for it would be seen to overtake it.
    with traced(pids, tmp_path, "fdatasync:delay_enter=250ms") as read_traces:
        engine.add_node("a", properties={"value": MARK})
        traces = read_traces()

    assert sum(map(has_synced_the_mark, traces)) > len(pids) / 2, traces


@pytest.mark.parametrize(
    ("call", "error", "reason"),
    [("fdatasync", "EIO", "Input/output error"), ("pwrite64", "ENOSPC", "No space left on device")],
)
def test_after_a_disk_error_nothing_is_acknowledged_or_retried(tmp_path, call, error, reason):
    data = tmp_path / "data"
    with launch_server(data) as server, GraphEngine(server.target) as engine:
        engine.add_node("kept")

        with traced([server.pid], tmp_path, f"{call}:error={error}") as read_traces:
            with pytest.raises((errors.OutcomeUnknown, errors.Unavailable)):
                engine.add_node("doubtful", timeout_seconds=1)
            assert server.process.wait(60) == 1

        calls = re.findall(rf"{call}\(\d+<{re.escape(str(data))}/log", read_traces()[0])
        assert len(calls) == 1
        assert re.search(rf"cannot \w+ {re.escape(str(data))}/log/\S+: {reason}", server.output())

    with launch_server(data) as server, GraphEngine(server.target) as engine:
        assert engine.get_node("kept") is not None
