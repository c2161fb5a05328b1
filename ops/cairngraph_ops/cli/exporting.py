"""`export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from cairngraph_ops.cli import flags, options
from cairngraph_ops.cli.cluster import require_store
from cairngraph_ops.cli.flags import flag


class Header(StrEnum):
    PLAIN = "plain"
    NEO4J = "neo4j"
    GREMLIN = "gremlin"


def export(
    at: options.At,
    nodes: Annotated[
        Path | None, flag("nodes", "FILE", "The file for nodes.", envvar="CAIRNGRAPH_NODES_TO")
    ] = None,
    edges: Annotated[
        Path | None, flag("edges", "FILE", "The file for edges.", envvar="CAIRNGRAPH_EDGES_TO")
    ] = None,
    tenant: flags.Tenant = None,
    api_key: options.ApiKey = None,
    tls_ca: options.TlsCa = None,
    as_of: flags.AsOf = None,
    header: Annotated[
        Header, flag("header", None, "The style of a CSV header.", case_sensitive=False)
    ] = Header.PLAIN,
    rename: Annotated[
        list[str] | None, flag("rename", "NAME=NEW", "Rename a property; may repeat.")
    ] = None,
    ignore: Annotated[
        list[str] | None, flag("ignore", "NAME", "Leave a property out; may repeat.")
    ] = None,
    journeys: Annotated[
        bool, flag("journeys", None, "Also write the records of journeys, which import refuses.")
    ] = False,
    raw: flags.Raw = False,
    overwrite: Annotated[bool, flag("overwrite", None, "Replace files that exist.")] = False,
) -> None:
    """Write the graph, as it is at one moment, to files that `import` reads back exactly.

    A file's name gives its format: .csv, .tsv, .jsonl or .parquet, and then .gz to compress it.
    """
    if not nodes and not edges:
        raise typer.BadParameter("name a file after --nodes, --edges or both")
    if nodes and edges and nodes.resolve() == edges.resolve():
        raise typer.BadParameter("nodes and edges need a file each")
    from cairngraph import GraphEngine
    from cairngraph_ops.exporter.files import Output
    from cairngraph_ops.exporter.records import Selection
    from cairngraph_ops.exporter.run import Export, run_export

    wanted = Export(
        nodes=Output(nodes.expanduser(), overwrite=overwrite) if nodes else None,
        edges=Output(edges.expanduser(), overwrite=overwrite) if edges else None,
        as_of=as_of,
        selection=Selection(flags.pairs(rename, "--rename"), frozenset(ignore or ()), journeys),
        header=header,
        raw=raw,
    )
    require_store(at)
    with GraphEngine(at, tenant=tenant, api_key=api_key, tls_ca=tls_ca) as engine:
        run_export(engine, wanted)
