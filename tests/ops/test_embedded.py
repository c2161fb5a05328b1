"""The server behind GraphEngine("./data")."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from cairngraph import GraphEngine, errors
from cairngraph.embedded import ensure_server, find_server
from cairngraph_ops.local.launch import launch_server
from harness import eventually, is_running

OPENER = """
import sys
from pathlib import Path
from cairngraph import GraphEngine
from cairngraph.embedded import find_server

print(flush=True)
sys.stdin.read()
with GraphEngine(sys.argv[1]) as engine:
    engine.add_node()
print(find_server(Path(sys.argv[1])).pid)
"""


@pytest.fixture
def data(tmp_path):
    yield tmp_path / "data"
    for advert in filter(None, map(find_server, tmp_path.iterdir())):
        stop(advert.pid, signal.SIGTERM)


def stop(pid, how):
    os.kill(pid, how)
    eventually(lambda: not is_running(pid))


def test_racing_openers_share_one_server_which_outlives_them(data):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    openers = [subprocess.Popen([sys.executable, "-c", OPENER, data], **pipes) for _ in range(6)]
    for opener in openers:
        opener.stdout.readline()
    for opener in openers:
        opener.stdin.close()
    # Reading to the end also shows that the server keeps none of its opener's pipes open.
    pids = {int(opener.stdout.read()) for opener in openers}
    assert [opener.wait() for opener in openers] == [0] * 6
    assert pids == {find_server(data).pid}
    with GraphEngine(data) as engine:
        assert engine.count_nodes() == 6


@pytest.mark.parametrize("name", ["data", "x" * 120, "my data?#%20,ø"])
def test_it_is_private_whatever_its_path(data, name):
    data = data.with_name(name)
    with GraphEngine(data) as engine:
        engine.add_node("a")
    target = ensure_server(data)
    assert target.startswith("unix:")
    for folder in (data, Path(target.removeprefix("unix:")).parent):
        assert folder.stat().st_mode & 0o777 == 0o700


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_it_opens_no_tcp_socket(data):
    ensure_server(data)
    process = Path(f"/proc/{find_server(data).pid}")
    descriptors = {os.path.basename(os.path.realpath(fd)) for fd in (process / "fd").iterdir()}
    assert any(name.startswith("socket:") for name in descriptors)
    for table in process.glob("net/tcp*"):
        inodes = [line.split()[9] for line in table.read_text().splitlines()[1:]]
        assert not descriptors & {f"socket:[{inode}]" for inode in inodes}


def test_it_stays_while_an_engine_is_open_and_exits_when_idle(data, monkeypatch):
    monkeypatch.setenv("CAIRNGRAPH_IDLE_SECONDS", "1")
    with GraphEngine(data) as engine:
        engine.add_node("a")
        pid = find_server(data).pid
        time.sleep(2.5)
        assert is_running(pid)
    eventually(lambda: not is_running(pid))
    with GraphEngine(data) as engine:
        assert engine.get_node("a") is not None


def test_an_open_engine_replaces_a_killed_server(data):
    with GraphEngine(data) as engine:
        engine.add_node("a")
        stop(find_server(data).pid, signal.SIGKILL)
        assert engine.get_node("a") is not None


def test_a_deleted_directory_starts_afresh(data):
    with GraphEngine(data) as engine:
        engine.add_node("old")
    old_pid = find_server(data).pid
    shutil.rmtree(data)
    with GraphEngine(data) as engine:
        engine.add_node("new")
    eventually(lambda: not is_running(old_pid))
    with GraphEngine(data) as engine:
        assert [node.node_id for node in engine.query(filters={}).nodes] == ["new"]


def test_it_finds_a_server_started_by_serve(data):
    with launch_server(data) as server:
        assert ensure_server(data) == server.address


def test_a_failed_start_gives_the_servers_reason(data):
    ensure_server(data)
    stop(find_server(data).pid, signal.SIGTERM)
    (data / "identity").write_text("damaged")
    with pytest.raises(errors.FailedPrecondition, match=r"did not start: .*identity"):
        GraphEngine(data)


def test_a_file_is_not_a_directory(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(errors.FailedPrecondition, match="as a data directory"):
        GraphEngine(tmp_path / "file")
