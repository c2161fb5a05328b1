"""The bench at its smallest scale, with no peer installed. Nothing here asserts a speed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from cairngraph_ops.bench import workload
from cairngraph_ops.bench.trials import graph
from cairngraph_ops.bench.trials.sample import WrongAnswer


def test_answers_agree_and_a_missing_peer_has_no_figure(tmp_path: Path) -> None:
    rows = ["lookup", "3-hop", "group-by", "get-node", "traverse", "vector-batch", "vector-filter"]
    rows += ["selectivity-0.1", "vector-hop", "pagerank", "restart", "writes"]
    command = [sys.executable, "-m", "cairngraph_ops", "bench", "--scale=0.01", "--json"]
    command += [f"--peers={tmp_path / 'none'}", f"--scratch={tmp_path}"]

    done = subprocess.run(
        [*command, *(f"--row={row}" for row in rows)], capture_output=True, text=True, check=False
    )

    assert done.returncode == 0, done.stdout + done.stderr
    results = {row["name"]: row for row in json.loads(done.stdout)["rows"]}
    assert list(results) == rows
    assert all(len(row["ours"]["runs"]) == 3 for row in results.values())
    beside_hnswlib = results.pop("vector-batch")
    assert min(beside_hnswlib[side]["recall"] for side in ("ours", "peer")) >= 0.95
    assert beside_hnswlib["ratio"] is not None
    assert results.pop("selectivity-0.1")["ours"]["recall"] >= 0.99
    for row in results.values():
        assert (row["peer"]["installed"], row["peer"]["median"], row["ratio"]) == (
            False,
            None,
            None,
        )
    assert list(tmp_path.iterdir()) == []


def test_a_walk_that_drops_a_node_gets_no_figure() -> None:
    data = workload.generate(scale=0.01, seed=1)

    class DropsOne:
        def reach(self, node_id: str) -> list[str]:
            return data.reach(node_id, graph.HOPS)[1:]

    with pytest.raises(WrongAnswer, match="within 3 hops"):
        next(graph.reach(DropsOne(), data, None))
