"""An import from start to end: check every file, load the nodes, load the edges, and report."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from cairngraph import GraphEngine
from cairngraph.errors import InvalidArgument
from cairngraph_ops.formats.words import counted
from cairngraph_ops.importer.batches import Source
from cairngraph_ops.importer.documents.run import DocumentImport
from cairngraph_ops.importer.loader import Loader
from cairngraph_ops.importer.options import Options
from cairngraph_ops.importer.sources import open_source


def run_import(
    target: str,
    tenant: str | None,
    import_id: str,
    node_files: Sequence[Path],
    edge_files: Sequence[Path],
    document_paths: Sequence[Path],
    options: Options,
    *,
    api_key: str | None = None,
    tls_ca: Path | None = None,
) -> None:
    started = time.monotonic()
    console = Console(stderr=True)
    nodes = [open_source(path, options, edges=False) for path in node_files]
    edges = [open_source(path, options, edges=True) for path in edge_files]
    row_count = _check([*nodes, *edges], options, console) if nodes or edges else 0
    documents = DocumentImport(document_paths, options) if document_paths else None

    written = {"node": 0, "edge": 0}
    with (
        GraphEngine(target, tenant=tenant, api_key=api_key, tls_ca=tls_ca) as engine,
        _progress_bar(console) as progress,
    ):
        if documents:  # first, since edges may lead to them
            bar = progress.add_task("Documents", total=documents.count)
            documents.send(engine, partial(progress.advance, bar))
            if not nodes and not edges:
                return
        loader = Loader(engine, import_id)
        bar = progress.add_task("Importing", total=row_count)
        # Every node is in before the first edge is sent, since an edge needs its endpoints.
        for kind, sources in (("node", nodes), ("edge", edges)):
            for loaded in loader.load(batch for source in sources for batch in source.batches()):
                written[kind] += 0 if loaded.is_repeat else loaded.row_count
                progress.advance(bar, loaded.row_count)

    counts = " and ".join(counted(count, kind) for kind, count in written.items())
    print(f"Imported {counts} in {time.monotonic() - started:.1f} s")
    if repeats := row_count - sum(written.values()):
        print(
            f"Skipped {counted(repeats, 'row')} that an import wrote in the last 24 hours. "
            "To write them anew, pass a new --import-id."
        )


def _check(sources: Sequence[Source], options: Options, console: Console) -> int:
    """Read every file without writing, and return the number of rows."""
    row_count, unknown = 0, options.named_columns
    for source in sources:
        with console.status("Checking the files"):
            survey = source.survey()
        row_count += survey.row_count
        unknown -= survey.named_columns
        print("; ".join([f"{source.path}: {counted(survey.row_count, 'row')}", *survey.notes]))
    if unknown:
        raise InvalidArgument(f"no file has a column named {min(unknown)!r}")
    return row_count


def _progress_bar(console: Console) -> Progress:
    return Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        TextColumn("{task.completed:,} of {task.total:,} rows"),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
