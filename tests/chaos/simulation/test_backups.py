"""A backup that is taken, and restored, while servers crash."""

import asyncio
from random import Random

import pytest

from cairngraph.v1 import cluster_service_pb2 as pb
from cairngraph_ops.chaos.history import Stopwatch
from cairngraph_ops.chaos.simulation.disk import Step
from cairngraph_ops.chaos.simulation.faults import Faults
from cairngraph_ops.chaos.simulation.loop import Fuse
from cairngraph_ops.chaos.simulation.network import Weather
from cairngraph_ops.chaos.verdict import drive
from cairngraph_ops.chaos.workloads import all_workloads

FAULTS = ("crash_at_a_step", "hand_over", "lag_links", "storm")


async def call(cluster, operation, request):
    (router,) = cluster.routers
    return await router.machine.process.spawn(router.run(operation, request, 120))


async def read_graph(client, timestamp):
    nodes = (await client.query(filters={}, as_of=timestamp)).nodes
    edges = []
    for node in nodes:
        for direction in "outbound", "inbound":
            found = await client.traverse(node.node_id, None, direction, as_of=timestamp)
            edges += [(edge.edge_id, direction, edge.timestamp) for edge in found.edges]
    return {node.node_id: (node.properties, node.timestamp) for node in nodes}, sorted(edges)


@pytest.mark.parametrize("seed", range(3))
def test_a_backup_restores_its_moment_and_its_past_on_other_shards(play, seed):
    async def back_up(cluster):
        faults, stop, workloads = Faults(cluster), asyncio.Event(), all_workloads(Stopwatch(int))
        clients = [drive(workloads, cluster.client(), Random(n), stop, 0.02) for n in range(3)]
        working = asyncio.gather(*clients)
        await asyncio.sleep(1)
        injecting = asyncio.create_task(faults.inject(FAULTS, 0.3))
        await asyncio.sleep(1)
        parts = await call(cluster, "backup", pb.BackupRequest())
        injecting.cancel()
        faults.heal()
        stop.set()
        await working
        moments = [parts[-1].summary.timestamp - ago for ago in (0, 15 * 10**8)]
        return parts, {each: await read_graph(cluster.client(), each) for each in moments}

    async def restore(cluster):
        async def requests():
            for part in parts:
                yield pb.RestoreRequest(data=part.data)

        cluster.world.network.weather = Weather(lost=0.05, repeated=0.3)
        victim = cluster.leader(1)
        victim.disk.fuses[Step.STORE_WRITE] = fuse = Fuse(10, lambda: victim.lose_power(1))
        await call(cluster, "restore", requests())
        assert fuse.has_blown
        cluster.world.network.weather = Weather()
        for timestamp, graph in graphs.items():
            assert graph[0] and await read_graph(cluster.client(), timestamp) == graph

    parts, graphs = play(back_up, seed=seed, shards=2)
    play(restore, seed=seed, shards=3)
