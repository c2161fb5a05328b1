"""Backup and restore."""

from collections.abc import AsyncGenerator, AsyncIterator
from typing import Final

from cairngraph.errors import Conflict, FailedPrecondition
from cairngraph.internal.v1.backup_pb2 import BackupHeader, BackupRecord, BackupTrailer
from cairngraph.v1 import cluster_service_pb2 as pb
from cairngraph_router.backup.frames import FORMAT, damaged, frame, read_records
from cairngraph_router.backup.loader import Loader
from cairngraph_router.backup.reader import read_commits
from cairngraph_router.operations.context import Context
from cairngraph_router.operations.outputs import PART_BYTES
from cairngraph_router.routing.holds import Hold

_BACKUP_ID_BYTES: Final = 16


async def backup(context: Context, request: pb.BackupRequest) -> AsyncGenerator[pb.BackupResponse]:
    context.access.require("cluster:manage")
    backend, directory = context.router.backend, context.router.directory
    backup_id = context.router.host.random.randbytes(_BACKUP_ID_BYTES)
    hold = Hold(directory, backend.timestamps, range(1, directory.shard_count + 1), backup_id)
    async with hold.held():
        summary = pb.BackupSummary(timestamp=await backend.timestamps.take())
        header = BackupHeader(
            format=FORMAT, backup_id=backup_id, timestamp=summary.timestamp, horizons=hold.horizons
        )
        pending = bytearray(frame(BackupRecord(header=header)))
        async for commit in read_commits(backend.fanout, summary.timestamp):
            pending += frame(BackupRecord(commit=commit))
            summary.commits += 1
            while len(pending) >= PART_BYTES:
                yield pb.BackupResponse(data=bytes(pending[:PART_BYTES]))
                del pending[:PART_BYTES]
    if not hold.was_kept:
        raise Conflict("history was removed during the backup, as by a purge; take it again")
    pending += frame(BackupRecord(trailer=BackupTrailer(commits=summary.commits)))
    yield pb.BackupResponse(data=bytes(pending), summary=summary)


async def restore(
    context: Context, requests: AsyncIterator[pb.RestoreRequest]
) -> pb.RestoreResponse:
    context.access.require("cluster:manage")
    records = read_records(request.data async for request in requests)
    header = (await anext(records, BackupRecord())).header
    if not header.backup_id:
        raise damaged("it has no header")
    if header.format > FORMAT:
        raise FailedPrecondition(
            f"the backup is in format {header.format}, and this version of CairnGraph reads up to"
            f" format {FORMAT}; upgrade it"
        )
    loader = Loader(context.router.directory, header)
    context.doubt.unanswered += 1
    await loader.begin()
    async for record in records:
        if not record.HasField("trailer"):
            await loader.add(record.commit)
        elif record.trailer.commits == loader.commits:
            await loader.finish()
            summary = pb.BackupSummary(timestamp=header.timestamp, commits=loader.commits)
            return pb.RestoreResponse(summary=summary)
    raise damaged("some of it is missing")
