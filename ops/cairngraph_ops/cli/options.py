"""The flags that several commands share."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Final

import typer

LISTEN_DEFAULT: Final = "127.0.0.1:7800"
HTTP_DEFAULT: Final = "127.0.0.1:8100"


class Level(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def check_shards(shards: int | None) -> int | None:
    from cairngraph.limits import SHARDS_MAX  # it brings the whole SDK with it

    if shards is not None and not 1 <= shards <= SHARDS_MAX:
        raise typer.BadParameter(f"must be from 1 to {SHARDS_MAX}")
    return shards


def _check_target(target: str) -> str:
    # Otherwise this would quietly make a store in a directory named localhost:7800.
    if re.fullmatch(r"[^/]+:\d+", target) and not Path(target).is_dir():
        raise typer.BadParameter(f"for a server, write grpc://{target}")
    return target


At = Annotated[
    str,
    typer.Option(
        "--at",
        envvar="CAIRNGRAPH_AT",
        metavar="TARGET",
        callback=_check_target,
        help="A data directory, or grpc:// or grpcs://HOST:PORT, with more after commas.",
    ),
]
ApiKey = Annotated[
    str | None,
    typer.Option(
        "--api-key",
        envvar="CAIRNGRAPH_API_KEY",
        metavar="KEY",
        help="The key to present. Prefer the variable: other users can read a command line.",
    ),
]
# The SDK reads the variable, and only for grpcs://. The flag with any other target is an error.
TlsCa = Annotated[
    Path | None,
    typer.Option(
        "--tls-ca",
        metavar="FILE",
        help="The CA to trust for grpcs://. Else CAIRNGRAPH_TLS_CA, or the system's.",
    ),
]
AdminKeyFile = Annotated[
    Path | None,
    typer.Option(
        "--admin-key-file",
        envvar="CAIRNGRAPH_ADMIN_KEY_FILE",
        metavar="FILE",
        help="Require API keys. The one in FILE, or in CAIRNGRAPH_ADMIN_KEY, may do anything.",
    ),
]
ModelsFile = Annotated[
    Path | None,
    typer.Option(
        "--models",
        envvar="CAIRNGRAPH_MODELS",
        metavar="FILE",
        help="A TOML file that names the models which tenants may use.",
    ),
]
Json = Annotated[
    bool, typer.Option("--json", envvar="CAIRNGRAPH_JSON", help="Print JSON, not tables.")
]
Data = Annotated[
    Path,
    typer.Option(
        "--data", envvar="CAIRNGRAPH_DATA", metavar="DIR", help="The data directory; made if new."
    ),
]
Listen = Annotated[
    str,
    typer.Option(
        "--listen",
        envvar="CAIRNGRAPH_LISTEN",
        metavar="ADDR",
        help="The gRPC address. Port 0 picks a free one.",
    ),
]
Http = Annotated[
    str,
    typer.Option(
        "--http",
        envvar="CAIRNGRAPH_HTTP",
        metavar="ADDR",
        help="The address of /metrics, /livez and /readyz, and of a router's HTTP API.",
    ),
]
LogLevel = Annotated[
    Level,
    typer.Option(
        "--log-level", envvar="CAIRNGRAPH_LOG_LEVEL", case_sensitive=False, help="The least to log."
    ),
]
LogFormat = Annotated[
    Format,
    typer.Option(
        "--log-format",
        envvar="CAIRNGRAPH_LOG_FORMAT",
        case_sensitive=False,
        help="Lines for people, or one JSON object a line.",
    ),
]
# For `local.children` alone. It has no variable, which a grandchild would inherit.
ExitWithStdin = Annotated[bool, typer.Option("--exit-with-stdin", hidden=True)]
