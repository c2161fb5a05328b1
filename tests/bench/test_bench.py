"""The bench at its smallest scale, with no peer installed. Nothing here asserts a speed."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from cairngraph_ops.bench import workload
from cairngraph_ops.bench.trials import graph
from cairngraph_ops.bench.trials.sample import WrongAnswer

pytestmark = pytest.mark.long


def test_answers_agree_and_a_missing_peer_has_no_figure(tmp_path: Path) -> None:
    rows = ["lookup", "3-hop", "group-by", "get-node", "traverse", "vector-batch", "vector-filter"]
    rows += ["selectivity-0.1", "vector-hop", "pagerank", "restart", "writes"]
    rows += ["10x-lookup"]
    command = [sys.executable, "-m", "cairngraph_ops", "bench", "--scale=0.01"]
    scratch, figures, chart = tmp_path / "scratch", tmp_path / "all.json", tmp_path / "all.svg"
    scratch.mkdir()
    command += [f"--peers={tmp_path / 'none'}", f"--scratch={scratch}"]
    command += [f"--save={figures}", f"--chart={chart}"]

    done = subprocess.run(
        [*command, *(f"--row={row}" for row in rows)], capture_output=True, text=True, check=False
    )

    assert done.returncode == 0, done.stdout + done.stderr
    results = {row["name"]: row for row in json.loads(figures.read_text())["rows"]}
    assert list(results) == rows
    drawn = [text.strip() for text in ElementTree.parse(chart).getroot().itertext()]
    assert all(row in drawn and row in done.stdout.split() for row in rows)
    assert results.pop("10x-lookup")["ratio"] is not None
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
    assert list(scratch.iterdir()) == []


def test_a_file_that_cannot_be_written_is_refused_before_the_run(tmp_path: Path) -> None:
    command = [sys.executable, "-m", "cairngraph_ops", "bench", "--list"]
    command += [f"--chart={tmp_path / 'missing' / 'all.svg'}"]

    done = subprocess.run(command, capture_output=True, text=True, check=False)

    assert (done.returncode, done.stdout) == (2, "")
    assert "cannot write" in done.stderr


def test_a_walk_that_drops_a_node_gets_no_figure() -> None:
    data = workload.generate(scale=0.01, seed=1)

    class DropsOne:
        def reach(self, node_id: str) -> list[str]:
            return data.reach(node_id, graph.HOPS)[1:]

    with pytest.raises(WrongAnswer, match="within 3 hops"):
        next(graph.reach(DropsOne(), data, None))
