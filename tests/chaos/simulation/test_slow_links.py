"""A cluster whose servers are slow to hear each other is slow, and no worse."""

import asyncio
import itertools


def test_every_write_succeeds_though_timestamps_take_over_a_second(play, id_in):
    async def story(cluster):
        lags, client = cluster.world.network.lags, cluster.client(timeout_seconds=10)
        for one, other in itertools.permutations(cluster.servers, 2):
            lags[one.name, other.name] = 0.6  # each way

        async def write(shard):
            for _ in range(10):
                await client.add_node(id_in(cluster, shard))

        await asyncio.gather(*map(write, range(1, 5)))
        lags.clear()
        assert await client.count_nodes() == 40

    play(story, servers=3, shards=4)
