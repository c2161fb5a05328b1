"""Results as a table for people and as JSON for programs."""

import os
import platform
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from cairngraph_ops.bench.rows import Unit
from cairngraph_ops.bench.runner import Plan, Result, Side


def caption(plan: Plan) -> str:
    workload = plan.workload(1)
    return (
        f"{workload.node_count:,} nodes, {workload.edge_count:,} edges and "
        f"{len(workload.vectors):,} vectors, on {os.cpu_count()} cores."
    )


def print_table(console: Console, plan: Plan, results: Sequence[Result]) -> None:
    console.print(
        f"{caption(plan)} "
        f"Medians of {plan.runs} runs; recall is in brackets. A ratio above 1 is in our favour."
    )
    table = Table("Row", "Ours", "Peer", "Peer's", "Ratio", "Target", box=box.SIMPLE_HEAD)
    for result in results:
        row, ratio = result.row, result.ratio
        verdict = " missed" if result.missed else ""
        table.add_row(
            row.name,
            _figure(result.ours, row.unit),
            result.peer.name,
            _figure(result.peer, row.unit),
            "" if ratio is None else format_ratio(ratio),
            "" if row.target is None else f"{row.target:.3g}x{verdict}",
        )
    console.print(table)
    for result in results:
        for side in (result.ours, result.peer):
            if side.error:
                console.print(f"{result.row.name}, {side.name}: {side.error}", markup=False)
    if not all(result.peer.installed for result in results):
        console.print(
            f"Some peers are not in {plan.peers}. Add --install-peers, or name --peers DIR.",
            markup=False,
        )


def as_json(plan: Plan, seed: int, results: Sequence[Result]) -> dict[str, object]:
    workload = plan.workload(1)
    return {
        "machine": {"platform": platform.platform(), "cores": os.cpu_count()},
        "seed": seed,
        "nodes": workload.node_count,
        "edges": workload.edge_count,
        "vectors": len(workload.vectors),
        "rows": [
            {
                "name": result.row.name,
                "title": result.row.title,
                "unit": result.row.unit.value,
                "ours": _side_as_json(result.ours),
                "peer": _side_as_json(result.peer),
                "ratio": result.ratio,
                "target": result.row.target,
            }
            for result in results
        ],
    }


def format_ratio(ratio: float) -> str:
    return f"{ratio:.3f}x" if ratio < 0.2 else f"{ratio:.2f}x"


def _side_as_json(side: Side) -> dict[str, object]:
    return {
        "name": side.name,
        "installed": side.installed,
        "median": side.median,
        "runs": [sample.value for sample in side.samples],
        "recall": side.recall,
        "error": side.error,
    }


def _figure(side: Side, unit: Unit) -> str:
    if side.median is None:
        return "failed" if side.installed else "not installed"
    number = f"{side.median:,.0f}" if side.median >= 100 else f"{side.median:.3g}"
    space = "" if unit is Unit.PER_SECOND else " "
    recall = "" if side.recall is None else f" ({side.recall:.3f})"
    return f"{number}{space}{unit.value}{recall}"
