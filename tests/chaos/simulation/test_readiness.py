"""A rolling restart stops the next server as soon as the last is ready, so ready must mean able."""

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
