"""The state of the cluster."""

from cairngraph.v1 import cluster_service_pb2 as pb
from cairngraph_core.cluster.directory import Directory
from cairngraph_core.model.slots import META_GROUP
from cairngraph_router.operations.context import Context


async def get_cluster_status(
    context: Context, request: pb.GetClusterStatusRequest
) -> pb.GetClusterStatusResponse:
    directory = context.router.directory
    reports = await directory.survey()
    return pb.GetClusterStatusResponse(
        servers=[
            pb.ServerStatus(
                id=server_id,
                address=directory.address_of(server_id) or "",
                pid=reports[server_id].pid if server_id in reports else 0,
                up=server_id in reports,
            )
            for server_id in sorted(directory.placement.servers)
        ],
        shards=[_group_status(directory, shard) for shard in range(1, directory.shard_count + 1)],
        meta=_group_status(directory, META_GROUP),
    )


def _group_status(directory: Directory, group: int) -> pb.GroupStatus:
    views = [
        r for report in directory.reports.values() for r in report.replicas if r.group == group
    ]
    return pb.GroupStatus(
        id=group,
        leader=directory.reported_leaders().get(group, 0),
        replicas=sorted(directory.placement.groups[group].servers),
        term=max((view.term for view in views), default=0),
    )
