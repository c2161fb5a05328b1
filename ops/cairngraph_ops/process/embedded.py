"""The server that `cairngraph.embedded` starts for a directory that has none.

It writes one line to standard output, "ready" or why not, and logs to standard error. It listens
only on a Unix socket in a folder that no other user can enter.
"""

import asyncio
import contextlib
import logging
import math
import os
import re
import stat
import sys
import tempfile
import time
from pathlib import Path
from typing import Final

import uvloop

from cairngraph import embedded
from cairngraph.errors import CairnGraphError, FailedPrecondition, InvalidArgument
from cairngraph_ops import wiring
from cairngraph_ops.process.directory import Claim, refuse_cluster_directory
from cairngraph_ops.process.lifecycle import Lifecycle, configure_logging, describe
from cairngraph_ops.process.traces import export_traces
from cairngraph_router.models_file import Models, read_models

_log = logging.getLogger(__name__)

_IDLE_SECONDS_DEFAULT: Final = 60
_POLL_SECONDS: Final = 0.25
_LOG_MAX_BYTES: Final = 1024 * 1024
# A socket's path has room for 103 bytes on macOS and 107 on Linux, and gRPC reads it as a URI.
_SOCKET_PATH: Final = re.compile(r"[A-Za-z0-9_./+-]{1,102}")


def run_embedded(data: Path, lock: int) -> None:
    """Serve `data`, whose lock the descriptor `lock` holds, until it is idle or gone."""
    claim = Claim(data, lock)
    models_file = os.environ.get("CAIRNGRAPH_MODELS")
    models = Path(models_file).expanduser().absolute() if models_file else None
    # Staying in the opener's working directory would keep its file system from being unmounted.
    os.chdir("/")
    try:
        level = os.environ.get("CAIRNGRAPH_LOG_LEVEL") or "info"
        configure_logging(
            "embedded", level, as_json=os.environ.get("CAIRNGRAPH_LOG_FORMAT") == "json"
        )
        refuse_cluster_directory(claim.data)
        with export_traces("embedded"):
            uvloop.run(_serve(claim, _idle_limit_seconds(), read_models(models)))
    except (CairnGraphError, OSError, ValueError) as error:
        _log.error("%s", error)
        _tell_opener(describe(error))
        sys.exit(1)
    if os.fstat(2).st_size > _LOG_MAX_BYTES:
        os.ftruncate(2, 0)


async def _serve(claim: Claim, idle_limit_seconds: float, models: Models) -> None:
    socket = _socket_path(claim)

    async def serve_until_idle(service: wiring.Service) -> None:
        claim.advertise(service.address)
        _tell_opener(embedded.READY_LINE)
        _log.info("Process %d serves %s on %s", os.getpid(), claim.data, service.address)
        try:
            opened, opened_at = claim.last_opened(), time.monotonic()
            while min(service.idle_seconds(), time.monotonic() - opened_at) < idle_limit_seconds:
                await asyncio.sleep(_POLL_SECONDS)
                if claim.is_lost():
                    # A shutdown would flush by path, into whatever directory now stands there.
                    if claim.data not in socket.parents:
                        socket.unlink(missing_ok=True)
                    os._exit(0)
                if claim.last_opened() != opened:
                    opened, opened_at = claim.last_opened(), time.monotonic()
            _log.info("Idle for %g seconds; stopping", idle_limit_seconds)
        finally:
            claim.withdraw()

    socket.unlink(missing_ok=True)
    servers = wiring.standalone(claim.data, f"unix:{socket}", None, models=models)
    await Lifecycle().run(servers, serve_until_idle)
    socket.unlink(missing_ok=True)


def _socket_path(claim: Claim) -> Path:
    beside_data = claim.data / embedded.RUN_FOLDER / "server.sock"
    if _SOCKET_PATH.fullmatch(str(beside_data)):
        return beside_data
    # The lock is held open, so no other directory's lock can have its inode.
    name = f"{claim.lock_status.st_dev:x}-{claim.lock_status.st_ino:x}.sock"
    for root in (os.environ.get("XDG_RUNTIME_DIR"), tempfile.gettempdir(), "/tmp"):
        path = Path(root or "", f"cairngraph-{os.getuid()}", name)
        if root and _SOCKET_PATH.fullmatch(str(path)) and _make_private(path.parent):
            return path
    raise FailedPrecondition(
        f"{beside_data} cannot name a socket, and no temporary folder is private: "
        "use a short, plain path, or set TMPDIR to a folder of your own"
    )


def _make_private(folder: Path) -> bool:
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return False
    # Anyone can make a folder of this name in a shared temporary directory before we do.
    is_ours = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
    return is_ours and not status.st_mode & 0o077


def _idle_limit_seconds() -> float:
    text = os.environ.get("CAIRNGRAPH_IDLE_SECONDS") or str(_IDLE_SECONDS_DEFAULT)
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    # With less, the server could be gone before its opener connects.
    if not seconds >= 1:
        raise InvalidArgument(f"CAIRNGRAPH_IDLE_SECONDS must be a number from 1, not {text!r}")
    return seconds


def _tell_opener(line: str) -> None:
    with contextlib.suppress(BrokenPipeError):  # the opener did not wait
        os.write(1, f"{line}\n".encode(errors="backslashreplace"))
    os.dup2(2, 1)
