"""The server's side of a data directory's `run/` folder, which `cairngraph.embedded` describes."""

import dataclasses
import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Final

from cairngraph import embedded
from cairngraph.errors import FailedPrecondition

# What marks a directory as that of `cluster up`, or of `serve` or `node`.
CLUSTER_FILE: Final = "cluster.json"
IDENTITY_FILE: Final = "identity"

# A process that was just killed holds its lock until the kernel has torn it down.
_LOCK_WAIT_SECONDS: Final = 2


class Claim:
    """The right to serve a directory, which lasts until `close` or the end of the process."""

    def __init__(self, data: Path, lock: int) -> None:
        self.data = data
        self.lock_status = os.fstat(lock)
        self._lock = lock
        self._advert: IO[str] | None = None

    def advertise(self, address: str, http_address: str | None = None) -> None:
        """Tell openers of the directory where to connect."""
        path = self.data / embedded.ADVERT_FILE
        draft = path.with_suffix(".new")
        self._advert = draft.open("w")
        fcntl.flock(self._advert, fcntl.LOCK_EX)
        advert = embedded.Advert(address, os.getpid(), http_address)
        json.dump(dataclasses.asdict(advert), self._advert)
        self._advert.flush()
        draft.replace(path)

    def withdraw(self) -> None:
        """Make openers wait, from now until the directory is free."""
        if self._advert is not None:
            self._advert.close()
            self._advert = None

    def last_opened(self) -> float:
        """Return a stamp that changes whenever an opener uses the advert."""
        return os.fstat(self._advert.fileno()).st_mtime if self._advert else 0.0

    def is_lost(self) -> bool:
        """Tell whether the directory was deleted or moved. Another may stand at its path."""
        try:
            return not os.path.samestat((self.data / embedded.LOCK_FILE).stat(), self.lock_status)
        except (FileNotFoundError, NotADirectoryError):
            return True

    def close(self) -> None:
        self.withdraw()
        os.close(self._lock)


@contextmanager
def claim_directory(data: Path) -> Iterator[Claim]:
    """Make `data` if need be, and become its one server."""
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    try:
        while (lock := embedded.try_lock(data)) is None:
            if time.monotonic() > deadline:
                raise FailedPrecondition(_describe_holder(data))
            time.sleep(0.05)
    except OSError as error:
        raise FailedPrecondition(f"Cannot open {data} as a data directory: {error}") from error
    with closing(Claim(data, lock)) as claim:
        yield claim


def refuse_cluster_directory(data: Path) -> None:
    """Keep a single server from starting an empty graph beside a cluster's files."""
    if (data / CLUSTER_FILE).exists():
        raise FailedPrecondition(
            f"{data} holds a cluster: start it with `cairngraph cluster up --data {data}`"
        )


def _describe_holder(data: Path) -> str:
    advert = embedded.find_server(data)
    if advert is None:
        return f"{data} is in use by a server that is starting or stopping"
    return f"{data} is in use by process {advert.pid}, on {advert.address}: use that, or stop it"
