"""A backup as a directory: `commits.gz`, and then `manifest.json`, which says that it is whole."""

import gzip
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Final

import msgspec

from cairngraph._transport import plain
from cairngraph._transport.routers import Router, Routers
from cairngraph._transport.tls import TlsMismatch
from cairngraph.errors import FailedPrecondition, InvalidArgument, NotFound, Unavailable
from cairngraph.v1 import cluster_service_pb2 as pb
from cairngraph.v1.cluster_service_pb2_grpc import ClusterServiceStub
from cairngraph_ops.syncing import sync_directory, sync_file

Progress = Callable[[int], None]  # told of each run of bytes

_FORMAT: Final = 1
_MANIFEST: Final = "manifest.json"
_COMMITS: Final = "commits.gz"
_PARTIAL: Final = "commits.gz.partial"
_PIECE_BYTES: Final = 1024 * 1024
_TIMEOUT_SECONDS: Final = 24 * 60 * 60


class _Versioned(msgspec.Struct):
    format: int


class Manifest(_Versioned):
    timestamp: int
    commits: int
    size: int  # before compression
    sha256: str  # of the file


def back_up(
    target: str,
    directory: Path,
    progress: Progress,
    *,
    api_key: str | None = None,
    tls_ca: Path | None = None,
) -> Manifest:
    """Write all that `target` has committed to `directory`, which must be new or empty."""
    if directory.exists() and {path.name for path in directory.iterdir()} - {_PARTIAL}:
        raise FailedPrecondition(f"{directory} is not empty; give each backup a new directory")
    router = _first_that_answers(target, api_key, tls_ca)
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    summary, size = pb.BackupSummary(), 0
    try:
        with (directory / _PARTIAL).open("wb") as file, plain.channel(router) as channel:
            responses = ClusterServiceStub(channel).Backup(
                pb.BackupRequest(), timeout=_TIMEOUT_SECONDS, metadata=router.metadata
            )
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file) as packed:
                for response in responses:
                    packed.write(response.data)
                    summary, size = response.summary, size + len(response.data)
                    progress(len(response.data))
            sync_file(file)
        (directory / _PARTIAL).rename(directory / _COMMITS)
    finally:
        (directory / _PARTIAL).unlink(missing_ok=True)
    manifest = Manifest(_FORMAT, summary.timestamp, summary.commits, size, _digest(directory))
    with (directory / _MANIFEST).open("wb") as file:
        file.write(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
        sync_file(file)
    sync_directory(directory)
    sync_directory(directory.absolute().parent)
    return manifest


def check(directory: Path) -> Manifest:
    """Return the manifest of the backup in `directory`, if all of it is there and unchanged."""
    path = directory / _MANIFEST
    if not path.is_file():
        raise NotFound(f"{directory} has no {_MANIFEST}: it is not a backup, or not a finished one")
    try:
        if (found := msgspec.json.decode(path.read_bytes(), type=_Versioned).format) > _FORMAT:
            raise FailedPrecondition(f"{path} has format {found}: it needs a newer CairnGraph")
        manifest = msgspec.json.decode(path.read_bytes(), type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidArgument(f"{path} is damaged: {error}") from None
    if _digest(directory) != manifest.sha256:
        raise InvalidArgument(f"{directory / _COMMITS} is damaged: its checksum is wrong")
    return manifest


def restore(
    target: str,
    directory: Path,
    progress: Progress,
    *,
    api_key: str | None = None,
    tls_ca: Path | None = None,
) -> None:
    """Load a backup that has passed `check` into `target`, which must be empty."""
    router = _first_that_answers(target, api_key, tls_ca)
    with gzip.open(directory / _COMMITS) as file, plain.channel(router) as channel:

        def requests() -> Iterator[pb.RestoreRequest]:
            while data := file.read(_PIECE_BYTES):
                yield pb.RestoreRequest(data=data)
                progress(len(data))

        ClusterServiceStub(channel).Restore(
            requests(), timeout=_TIMEOUT_SECONDS, metadata=router.metadata
        )


def _first_that_answers(target: str, api_key: str | None, tls_ca: Path | None) -> Router:
    *others, last = Routers(target, None, None, api_key, tls_ca).all
    for router in others:
        try:
            plain.raise_refusal(router, router.patience_seconds)
        except (Unavailable, TlsMismatch):
            continue
        return router
    return last


def _digest(directory: Path) -> str:
    with (directory / _COMMITS).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
