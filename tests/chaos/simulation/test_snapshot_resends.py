"""A snapshot outlasts the loss of its connection."""

from cairngraph_ops.chaos.simulation.cluster import until


def test_a_snapshot_goes_on_from_the_chunk_whose_reply_was_lost(play):
    async def story(cluster):
        follower, chunks = cluster.servers[2], []
        network = cluster.world.network

        def lose_a_reply(call):
            if call.HasField("send_snapshot") and call.group == 1:
                chunks.append(call.send_snapshot.sequence)
                if chunks == [0, 1]:
                    cluster.isolate(follower)
                    cluster.world.operator.after(3, network.cuts.clear)

        follower.kill(1000)
        for _ in range(8):
            await cluster.client().add_node(None, ["Item"])
        await until(lambda: cluster.replicas(1)[cluster.leader(1)].base.index > 4)
        follower.on_call = lose_a_reply
        follower.start()
        await until(lambda: (replica := cluster.replicas(1).get(follower)) and replica.applied > 4)
        assert chunks == [0, 1, 1, 2]

    play(story, servers=3, shards=1, log_max_bytes=2048)
