"""A rolling restart stops the next server as soon as the last is ready, so ready must mean able.
A balancer drops the routers that are not ready, so it must not mean more than that."""

import asyncio

import pytest

from cairngraph.errors import DeadlineExceeded, Unavailable
from cairngraph_ops.chaos.simulation.cluster import until


def test_a_restarted_server_is_not_ready_until_it_has_caught_up(play):
    async def story(cluster):
        follower, lags = cluster.servers[2], cluster.world.network.lags
        follower.kill(1000)
        for _ in range(8):
            await cluster.client().add_node(None, ["Item"])
        leader = cluster.leader(1)
        await until(lambda: cluster.replicas(1)[leader].base.index > 4)  # so it needs a snapshot
        missed = cluster.replicas(1)[leader].applied

        lags[leader.name, follower.name] = 0.3
        follower.start()
        await until(lambda: follower.server and follower.server.is_ready())
        assert cluster.replicas(1)[follower].applied >= missed
        lags.clear()

    play(story, servers=3, shards=1, log_max_bytes=2048)


def test_a_router_is_not_ready_while_it_alone_is_cut_off_from_a_leader(play):
    async def story(cluster):
        (near, far), cuts = cluster.routers, cluster.world.network.cuts
        leaders = (cluster.leader(shard) for shard in (1, 2))
        leader = next(each for each in leaders if each is not cluster.leader(0))
        cuts |= {(far.name, leader.name), (leader.name, far.name)}
        await asyncio.sleep(10)
        assert (near.is_ready(), far.is_ready()) == (True, False)
        cuts.clear()
        await until(far.is_ready)

    play(story, routers=2)


def test_a_router_serves_the_other_shards_while_one_has_no_quorum(play, id_in):
    async def story(cluster):
        (router,), shards = cluster.routers, range(1, 5)
        await asyncio.sleep(5)
        meta = cluster.replicas(0)
        lost = [each for each in cluster.servers if each not in meta]
        has_quorum = {shard: len(cluster.replicas(shard).keys() - lost) > 1 for shard in shards}
        assert set(has_quorum.values()) == {True, False}
        for each in lost:
            each.kill(1000)
        router.kill(0)  # so that it has never seen the cluster whole
        await asyncio.sleep(10)
        assert router.is_ready()

        client = cluster.client(timeout_seconds=5)
        for shard in shards:
            node_id = id_in(cluster, shard)
            if has_quorum[shard]:
                await client.add_node(node_id, ["Item"])
                assert await client.get_node(node_id)
            else:
                with pytest.raises((DeadlineExceeded, Unavailable)):
                    await client.get_node(node_id)

        for each in list(meta)[:2]:
            each.kill(1000)
        await asyncio.sleep(10)
        assert not router.is_ready()
        cluster.start()
        await until(cluster.is_ready)

    play(story, servers=5, shards=4)
