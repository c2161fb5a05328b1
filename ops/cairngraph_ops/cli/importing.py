"""`import`."""

import codecs
from pathlib import Path
from typing import Annotated

import typer

from cairngraph_ops.cli import options


def _check_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise typer.BadParameter(f"{name!r} is not a text encoding") from None
    return codecs.lookup(name).name


def import_files(
    at: options.At,
    nodes: Annotated[
        list[Path] | None,
        typer.Option(
            envvar="CAIRNGRAPH_NODE_FILES", metavar="FILE", help="A CSV file of nodes; may repeat."
        ),
    ] = None,
    edges: Annotated[
        list[Path] | None,
        typer.Option(
            envvar="CAIRNGRAPH_EDGE_FILES", metavar="FILE", help="A CSV file of edges; may repeat."
        ),
    ] = None,
    tenant: Annotated[
        str | None,
        typer.Option(envvar="CAIRNGRAPH_TENANT", metavar="NAME", help="Whose graph to write."),
    ] = None,
    label: Annotated[
        str | None,
        typer.Option(envvar="CAIRNGRAPH_LABEL", metavar="NAME", help="For nodes that have none."),
    ] = None,
    edge_type: Annotated[
        str | None,
        typer.Option(
            envvar="CAIRNGRAPH_EDGE_TYPE", metavar="NAME", help="For edges that have none."
        ),
    ] = None,
    encoding: Annotated[
        str,
        typer.Option(
            envvar="CAIRNGRAPH_ENCODING",
            metavar="NAME",
            callback=_check_encoding,
            help="For files with no byte order mark.",
        ),
    ] = "utf-8",
    decimal_comma: Annotated[
        bool,
        typer.Option(
            "--decimal-comma", envvar="CAIRNGRAPH_DECIMAL_COMMA", help="Read 1,5 as one and a half."
        ),
    ] = False,
    import_id: Annotated[
        str,
        typer.Option(
            envvar="CAIRNGRAPH_IMPORT_ID",
            metavar="TEXT",
            help="Rows written under this id in the last 24 hours are skipped.",
        ),
    ] = "",
) -> None:
    """Load nodes and edges from CSV files. If it stops, run it again: no row is written twice."""
    if not nodes and not edges:
        raise typer.BadParameter("give at least one file, after --nodes or --edges")
    from cairngraph_ops.importer.csv.source import CsvOptions, CsvSource
    from cairngraph_ops.importer.run import run_import

    csv = CsvOptions(encoding, decimal_comma, label, edge_type)
    run_import(
        at,
        tenant,
        import_id,
        nodes=[CsvSource(path, csv, edges=False) for path in nodes or []],
        edges=[CsvSource(path, csv, edges=True) for path in edges or []],
    )
