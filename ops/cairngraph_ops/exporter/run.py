"""An export from start to end: choose the snapshot, write the files, and report."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from rich.console import Console

from cairngraph import GraphEngine
from cairngraph_ops.exporter.files import Output
from cairngraph_ops.exporter.records import (
    EDGE_KEYS,
    NODE_KEYS,
    Records,
    Selection,
    has_journeys,
    read_batches,
)
from cairngraph_ops.formats.words import counted
from cairngraph_ops.snapshots import latest_timestamp


@dataclass(frozen=True)
class Export:
    nodes: Output | None
    edges: Output | None
    as_of: int | None
    selection: Selection
    header: str
    raw: bool


def run_export(engine: GraphEngine, export: Export) -> None:
    started, console = time.monotonic(), Console(stderr=True)
    latest = latest_timestamp(engine)
    as_of = latest if export.as_of is None else export.as_of
    wanted = (("node", NODE_KEYS, export.nodes), ("edge", EDGE_KEYS, export.edges))
    counts, written = [], []
    with ExitStack() as stack, console.status("Reading the graph") as status:
        for noun, key_names, output in wanted:
            if output is None:
                continue
            stack.callback(output.discard)
            batches = partial(read_batches, engine, key_names, as_of, export.selection)
            total = 0
            for count in output.write(Records(key_names, batches), export.header, raw=export.raw):
                total += count
                status.update(f"Exported {counted(total, noun)}")
            counts.append(counted(total, noun))
            written.append(output)
        # Only now, so that a failure never leaves new nodes beside old edges.
        for output in written:
            output.publish()
    seconds = time.monotonic() - started
    print(f"Exported {' and '.join(counts)} in {seconds:.1f} s, as of {as_of}")
    if not export.selection.with_journeys and has_journeys(engine, as_of):
        console.print(
            "The records of journeys, and the edges at them, were left out, because no import can"
            " write them. A backup keeps them, and --journeys exports them for reading.",
            soft_wrap=True,
        )
