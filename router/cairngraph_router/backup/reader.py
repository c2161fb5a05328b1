"""Merges the shards' commits into one sequence."""

from collections import deque
from collections.abc import AsyncIterator

from cairngraph.internal.v1.backup_pb2 import Commit
from cairngraph.internal.v1.node_service_pb2 import Call, ReadCommitsRequest
from cairngraph_router.routing.fanout import Fanout


async def read_commits(fanout: Fanout, through: int) -> AsyncIterator[Commit]:
    """Yield every commit up to `through`, whole, in order. One page for each shard is in memory."""
    servers_used: set[int] = set()

    async def page(shard: int, after: int) -> deque[Commit]:
        request = ReadCommitsRequest(after=after, through=through)
        (reply,) = await fanout.read(
            [shard], lambda _: Call(group=shard, read_commits=request), servers_used
        )
        return deque(reply.read_commits.commits)

    pages = {shard: await page(shard, 0) for shard in range(1, fanout.directory.shard_count + 1)}
    while heads := [commits[0].timestamp for commits in pages.values() if commits]:
        whole = Commit(timestamp=min(heads))
        for shard, commits in pages.items():
            if commits and commits[0].timestamp == whole.timestamp:
                whole.MergeFrom(commits.popleft())
                if not commits:
                    pages[shard] = await page(shard, whole.timestamp)
        yield whole
