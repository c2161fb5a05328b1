"""`query`."""

import io
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from cairngraph_ops.cli import flags, options
from cairngraph_ops.cli.cluster import require_store
from cairngraph_ops.cli.flags import flag

if TYPE_CHECKING:
    from cairngraph_ops.shell.session import Session


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def query(
    at: options.At,
    statement: Annotated[
        str | None,
        typer.Argument(metavar="[STATEMENT]", help="Cypher; semicolons separate statements."),
    ] = None,
    file: Annotated[Path | None, flag("file", "FILE", "Run the statements in a file.")] = None,
    param: Annotated[
        list[str] | None, flag("param", "NAME=VALUE", "Set $NAME to JSON, or to text; may repeat.")
    ] = None,
    params: Annotated[Path | None, flag("params", "FILE", "A JSON object of parameters.")] = None,
    output_format: Annotated[
        Format, flag("format", None, "json is an object a line.", case_sensitive=False)
    ] = Format.TABLE,
    raw: flags.Raw = False,
    tenant: flags.Tenant = None,
    api_key: options.ApiKey = None,
    tls_ca: options.TlsCa = None,
    as_of: flags.AsOf = None,
    read_only: Annotated[bool, flag("read-only", None, "Refuse statements that write.")] = False,
    timeout_seconds: Annotated[
        float, flag("timeout-seconds", "N", "For each statement, printing included.")
    ] = 60,
    memory_limit_mib: Annotated[
        int | None, flag("memory-limit-mib", "N", "For each statement, in the router.", min=1)
    ] = None,
    history: Annotated[Path | None, flag("history", "FILE", "The shell's history.")] = None,
) -> None:
    """Run Cypher from an argument, a file or standard input. With none of them, open a shell."""
    if statement is not None and file is not None:
        raise typer.BadParameter("give a statement or --file, not both")
    from cairngraph import GraphEngine
    from cairngraph.errors import NotFound
    from cairngraph_ops.shell.output import Printer, say
    from cairngraph_ops.shell.parameters import parse_assignment, read_parameters
    from cairngraph_ops.shell.session import Session
    from cairngraph_ops.snapshots import latest_timestamp

    parameters = read_parameters(params.expanduser()) if params else {}
    parameters.update(map(parse_assignment, param or ()))
    try:
        require_store(at)
    except NotFound:
        if read_only or as_of is not None:
            raise
        say(f"Making a new store in {at}")
    if output_format is not Format.TABLE and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    with GraphEngine(
        at, tenant=tenant, api_key=api_key, tls_ca=tls_ca, timeout_seconds=timeout_seconds
    ) as engine:
        latest_timestamp(engine, timeout_seconds)
        session = Session(
            engine,
            Printer(output_format, raw),
            parameters,
            as_of=as_of,
            read_only=read_only,
            memory_limit_bytes=memory_limit_mib and memory_limit_mib * 2**20,
        )
        _feed(session, statement, file, history)


def _feed(
    session: "Session", statement: str | None, file: Path | None, history: Path | None
) -> None:
    from cairngraph_ops.shell.script import run_script
    from cairngraph_ops.shell.splitting import lines_of
    from cairngraph_ops.shell.texts import read_lines

    if statement is not None:
        run_script(session, lines_of(statement), None)
    elif file is not None and str(file) != "-":
        with file.expanduser().open("rb") as opened:
            run_script(session, read_lines(opened, str(file)), str(file))
    elif file is None and sys.stdin.isatty():
        from cairngraph_ops.shell.interactive import run_shell

        run_shell(session, history)
    else:
        name = "standard input"
        run_script(session, read_lines(cast(io.BufferedReader, sys.stdin.buffer), name), name)
