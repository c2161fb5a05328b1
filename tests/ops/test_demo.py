"""Both demos tell their story, and leave nothing behind."""

import re
import subprocess

import pytest

from harness import cairngraph, eventually, require_raft


@pytest.mark.parametrize("flags", [[], ["--cluster"]])
def test_demo(tmp_path, flags):
    if flags:
        require_raft()
    output = cairngraph("demo", *flags, env={"TMPDIR": str(tmp_path)}).stdout
    results = re.findall(r"-> (.*)", output)
    assert results[0] == "16 nodes and 15 edges"
    assert results[2] == "orders-db"
    assert set(results[3].split(", ")) == {"payments", "invoicing", "checkout", "storefront"}
    assert "drain-pool" in results[4]
    assert results[6] == "healthy now, degraded as of the incident"
    assert re.fullmatch(r"agent 1 claimed alert-\d, and was killed with SIGKILL .*", results[7])
    assert re.fullmatch(r"each has one diagnosis; alert-\d got its own at attempt 2", results[9])
    assert results[13:16] == [
        "promote-replica, at 0.8, 0.2, 0.3: human_review",
        "free-disk, at 0.9, 0.6, 0.7: rejected",
        "rebuild-index, at 0.1, 0.3, 0.1: approved",
    ]
    assert results[16].startswith("the agent is refused")
    assert results[17] == "the audit trail: vote to human_review, human_review to approved"
    if flags:
        assert "killed node" in output
        assert results[-1].endswith("0 lost, 0 duplicated")

    assert list(tmp_path.glob("cairngraph-demo-*")) == []
    commands = ["ps", "-A", "-ww", "-o", "args="]
    eventually(lambda: str(tmp_path) not in subprocess.check_output(commands, text=True))
