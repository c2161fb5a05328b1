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
    if flags:
        assert "killed node" in output
        assert results[-1].endswith("0 lost, 0 duplicated")

    assert list(tmp_path.glob("cairngraph-demo-*")) == []
    commands = ["ps", "-A", "-ww", "-o", "args="]
    eventually(lambda: str(tmp_path) not in subprocess.check_output(commands, text=True))
