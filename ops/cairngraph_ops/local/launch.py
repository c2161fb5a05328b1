"""Start `serve` or `cluster up` on free loopback ports, wait until it is ready, and stop it."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Final

from cairngraph.embedded import find_server
from cairngraph.errors import Unavailable
from cairngraph_ops.local.children import describe_exit, start_child, stop_children
from cairngraph_ops.process import addresses

_START_SECONDS: Final = 120
_TLS_VARIABLES: Final = ("CAIRNGRAPH_TLS_CERT", "CAIRNGRAPH_TLS_KEY")


@dataclass(frozen=True)
class Launched:
    """A running `serve` or `cluster up`."""

    data: Path
    address: str  # host:port
    http_address: str
    process: subprocess.Popen[bytes]
    _log: IO[bytes]
    tls: bool = False

    @property
    def target(self) -> str:
        """The `grpc://…` or `grpcs://…` that `GraphEngine` and `--at` take."""
        return addresses.target(self.address, tls=self.tls)

    @property
    def pid(self) -> int:
        return self.process.pid

    def stop(self) -> int:
        """Send SIGTERM, wait, and return the exit status."""
        stop_children([self.process])
        return self.process.returncode

    def kill(self) -> None:
        """Send SIGKILL and wait. A cluster's processes exit with it, without a shutdown."""
        self.process.kill()
        self.process.wait()

    def output(self) -> str:
        """Return all that has been logged so far."""
        return _read(self._log)


def launch_server(
    data: Path,
    *,
    shards: int = 1,
    listen: str = addresses.ANY_LOOPBACK_PORT,
    env: Mapping[str, str] | None = None,
) -> AbstractContextManager[Launched]:
    """Run `cairngraph serve` on `data` for the length of a `with` block. `env` adds variables."""
    return _launch(["serve", f"--shards={shards}", f"--listen={listen}"], data, env)


def launch_cluster(
    data: Path,
    *,
    shards: int = 4,
    nodes: int = 3,
    listen: str = addresses.ANY_LOOPBACK_PORT,
    env: Mapping[str, str] | None = None,
) -> AbstractContextManager[Launched]:
    """Run `cairngraph cluster up` on `data` for the length of a `with` block."""
    command = ["cluster", "up", f"--shards={shards}", f"--nodes={nodes}", f"--listen={listen}"]
    return _launch(command, data, env)


@contextmanager
def _launch(command: list[str], data: Path, env: Mapping[str, str] | None) -> Iterator[Launched]:
    arguments = [*command, f"--data={data}", f"--http={addresses.ANY_LOOPBACK_PORT}"]
    # A certificate that was set for the user's own servers is not for this one.
    variables = {name: text for name, text in os.environ.items() if name not in _TLS_VARIABLES}
    variables |= env or {}
    with tempfile.TemporaryFile("a+b") as log:
        process = start_child(arguments, stderr=log, env=variables)
        try:
            launched = _wait_until_ready(process, Path(data), log)
            yield replace(launched, tls=_TLS_VARIABLES[0] in variables)
        finally:
            stop_children([process])


def _wait_until_ready(process: subprocess.Popen[bytes], data: Path, log: IO[bytes]) -> Launched:
    deadline = time.monotonic() + _START_SECONDS
    while (status := process.poll()) is None and time.monotonic() < deadline:
        advert = find_server(data)
        if advert is not None and advert.pid == process.pid and advert.http_address:
            return Launched(data, advert.address, advert.http_address, process, log)
        time.sleep(0.02)
    what = f"is not ready after {_START_SECONDS} s" if status is None else describe_exit(status)
    raise Unavailable(f"The server for {data} {what}:\n{_read(log).strip()}")


def _read(log: IO[bytes]) -> str:
    # pread leaves alone the offset, which the child shares.
    return os.pread(log.fileno(), os.fstat(log.fileno()).st_size, 0).decode(errors="replace")
