"""Whether calls should be sent to this router.

A shard with no leader is no reason not to. Every router lacks it alike, so all would leave their
balancer at once, and the other shards would stop serving too.
"""

import asyncio
import logging
from typing import Final

from cairngraph_core.cluster.directory import Directory
from cairngraph_core.model.slots import META_GROUP, group_name

logger = logging.getLogger(__name__)

_REPORT_SECONDS: Final = 2  # longer than an election, or than a start


def obstacle(directory: Directory) -> str | None:
    """Return why this router can serve nothing, or less than others can. None if it is ready."""
    if directory.has_leaders():
        return None
    if not directory.reports:
        return "no node answers"
    if not directory.formed.is_set():
        return "the nodes have not formed a cluster"
    leaders = directory.reported_leaders()
    for report in directory.reports.values():
        for replica in report.replicas:
            if (
                replica.group not in leaders
                and replica.leader
                and replica.leader not in directory.reports
                # Only a voter stands for election, and so forgets a leader that has died.
                and replica.replica_id in replica.membership.voters
            ):
                shard = group_name(replica.group)
                return f"node {replica.leader} leads shard {shard}, and does not answer this router"
    if META_GROUP not in leaders:
        return "shard meta has no leader"
    return None if len(leaders) > 1 else "no shard but meta has a leader"


async def report(directory: Directory) -> None:
    """Log each obstacle that lasts, and its end, for ever."""
    before = said = None
    while True:
        await asyncio.sleep(_REPORT_SECONDS)
        now = obstacle(directory)
        if now == before != said:
            said = now
            if now:
                logger.warning("not ready: %s", now)
            else:
                logger.info("ready")
        before = now
