"""Finds the server of a data directory, or starts a private one.

The processes that share a directory meet in its `run/` folder, which only the owner can enter:

- `lock` is locked by whoever serves the directory or is about to. An opener that wins it hands it
  to the server that it starts, so a race between openers starts one server.
- `server.json`, the advert, says where the server listens. It counts only while its writer holds
  a lock on it, so one left by a crash misleads nobody, whatever became of the pid in it.
- `server.log` and, if the path suits, `server.sock` belong to the embedded server.

The server is started by module name: the client imports no server code.
"""

import contextlib
import fcntl
import json
import os
import select
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from cairngraph.errors import FailedPrecondition, Unavailable

RUN_FOLDER: Final = "run"
LOCK_FILE: Final = "run/lock"
ADVERT_FILE: Final = "run/server.json"
LOG_FILE: Final = "run/server.log"
# What the server writes to its opener once it serves. Any other line is why it could not.
READY_LINE: Final = "ready"

_SERVER_MODULE: Final = "cairngraph_ops.process.detach"
# Long enough to replay a full log on a slow disk.
_START_SECONDS: Final = 300
_POLL_SECONDS: Final = 0.02


@dataclass(frozen=True)
class Advert:
    """Where the server of a directory listens."""

    address: str  # a gRPC target: host:port or unix:path
    pid: int
    http_address: str | None = None


def ensure_server(path: Path) -> str:
    """Return the gRPC target of the server of directory `path`, making either if need be.

    Raises:
        FailedPrecondition: The directory cannot be used, or the server refused to start.
        Unavailable: A server has the directory, but did not become ready.
    """
    data = Path(path).expanduser().resolve()
    deadline = time.monotonic() + _START_SECONDS
    try:
        while (advert := find_server(data)) is None:
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"The server of {data} is not ready after {_START_SECONDS} seconds; "
                    f"see its output, or {data / LOG_FILE}"
                )
            if (lock := try_lock(data)) is None:
                time.sleep(_POLL_SECONDS)
            else:
                _start_server(data, lock, deadline)
    except OSError as error:
        raise FailedPrecondition(f"Cannot open {data} as a data directory: {error}") from error
    # The server counts this as use, so it does not retire just as the caller connects.
    with contextlib.suppress(OSError):
        os.utime(data / ADVERT_FILE)
    return advert.address


def find_server(data: Path) -> Advert | None:
    """Return the advert of the server that is ready on `data`, if there is one."""
    try:
        with (data / ADVERT_FILE).open("rb") as file:
            if _try_flock(file.fileno(), fcntl.LOCK_SH):
                return None
            fields = json.load(file)
    except FileNotFoundError:
        return None
    return Advert(fields["address"], fields["pid"], fields["http_address"])


def try_lock(data: Path) -> int | None:
    """Make `data` if need be, and return a descriptor that holds its lock, or None if taken."""
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    (data / RUN_FOLDER).mkdir(mode=0o700, exist_ok=True)
    descriptor = os.open(data / LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        # Never 0, 1 or 2, which a daemon may have closed and which the server's streams replace.
        if _try_flock(descriptor, fcntl.LOCK_EX):
            return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 3)
        return None
    finally:
        os.close(descriptor)


def _try_flock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _start_server(data: Path, lock: int, deadline: float) -> None:
    """Hand `lock` to a new server, and wait until it is ready or `deadline` passes."""
    try:
        # A copy of the directory, from an archive say, may have lost the mode.
        (data / RUN_FOLDER).chmod(0o700)
        with (data / LOG_FILE).open("ab") as log:
            log_start = log.tell()
            # -P keeps a stray numpy.py in the caller's working directory out of the server.
            launcher = subprocess.Popen(
                [sys.executable, "-P", "-m", _SERVER_MODULE, str(data), str(lock)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[lock],
                start_new_session=True,
                umask=0o077,
            )
    finally:
        os.close(lock)
    # The launcher forks the server and exits at once, which leaves the caller no child to reap.
    with launcher:
        assert launcher.stdout is not None
        answer = select.poll()
        answer.register(launcher.stdout, select.POLLIN)
        if not answer.poll(max(0.0, deadline - time.monotonic()) * 1000):
            return
        line = launcher.stdout.readline().decode(errors="replace").strip()
    if line != READY_LINE:
        reason = line or _last_words(data / LOG_FILE, log_start)
        raise FailedPrecondition(f"The server for {data} did not start: {reason}")


def _last_words(log: Path, start: int) -> str:
    lines = log.read_bytes()[start:].decode(errors="replace").strip().splitlines()
    return f"{lines[-1] if lines else 'it was killed'} (see {log})"
