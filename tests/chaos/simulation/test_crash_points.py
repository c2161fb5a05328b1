"""A crash between any two steps on the disk, and a disk that fails.

The simulation itself reports an entry that is skipped or applied twice, and damage without a cause.
"""

import asyncio
import itertools
from functools import partial

import pytest

from cairngraph import errors
from cairngraph_ops.chaos.simulation.cluster import until
from cairngraph_ops.chaos.simulation.disk import Step
from cairngraph_ops.chaos.simulation.loop import Fuse

CRASHES = pytest.mark.parametrize("crash", ["kill", "lose_power"])


def crash_before(step, server, crash, kinds=Step.ANY):
    server.disk.fuses[kinds] = fuse = Fuse(step, partial(getattr(server, crash), 0.01))
    return fuse


def at_every_step(play, story, **shape):
    """Play `story(step, cluster)` until it says that it had no such step. Returns how many."""
    return next(n for n in itertools.count() if not play(partial(story, n), seed=n, **shape))


async def write(client, count):
    return [(await client.add_node(None, ["Item"])).node_id for _ in range(count)]


async def all_ids(client):
    return sorted(
        node.node_id for node in (await client.query(filters={"node_type": "Item"})).nodes
    )


async def check_nothing_is_lost(cluster, written):
    """Not now, and not when the power fails later, with whatever the crash left in the cache."""
    client = cluster.client()
    for server in cluster.servers:
        server.disk.fuses.clear()
    written = written + await write(client, 1)
    for server in cluster.servers:
        server.lose_power(0)
    assert await all_ids(client) == sorted(written)


@CRASHES
def test_a_crash_at_any_step_of_the_first_start(play, crash):
    async def story(step, cluster):
        fuse = crash_before(step // 3, cluster.servers[0], crash)  # thrice, for other fates
        cluster.start()
        await until(cluster.is_ready)
        await check_nothing_is_lost(cluster, [])
        return fuse.has_blown

    assert at_every_step(play, story, started=False, servers=1, shards=1) > 90


@CRASHES
def test_a_crash_at_any_step_of_a_flush_and_trim(play, crash):
    async def story(step, cluster):
        written = await write(cluster.client(), 8)
        assert not cluster.world.reached["segments trimmed"]
        fuse = crash_before(step, cluster.servers[0], crash)
        await until(lambda: cluster.world.reached["segments trimmed"])
        await asyncio.sleep(0.1)
        await check_nothing_is_lost(cluster, written)
        return fuse.has_blown

    assert at_every_step(play, story, servers=1, shards=2, log_max_bytes=2048) > 15


@CRASHES
def test_a_crash_at_any_step_of_recovering_from_a_crash(play, crash):
    async def story(step, cluster):
        (server,) = cluster.servers
        written = await write(cluster.client(), 3)
        server.kill(0)
        fuse = crash_before(step, server, crash)
        await until(cluster.is_ready)
        await check_nothing_is_lost(cluster, written)
        return fuse.has_blown

    assert at_every_step(play, story, servers=1, shards=1) > 15


@CRASHES
def test_a_crash_at_any_step_of_receiving_a_snapshot(play, crash):
    async def story(step, cluster):
        follower, fuses = cluster.servers[2], []

        def on_call(call):
            if call.HasField("send_snapshot") and call.group == 1 and not fuses:
                fuses.append(crash_before(step, follower, crash))

        follower.kill(1000)
        written = await write(cluster.client(), 8)
        await until(lambda: cluster.replicas(1)[cluster.leader(1)].base.index > 4)
        follower.on_call = on_call
        follower.start()
        await until(lambda: (replica := cluster.replicas(1).get(follower)) and replica.applied > 4)
        follower.disk.fuses.clear()
        await until(cluster.is_ready)
        await cluster.elect(1, follower)
        assert await all_ids(cluster.client()) == sorted(written)
        return fuses[0].has_blown

    assert at_every_step(play, story, servers=3, shards=1, log_max_bytes=2048) > 10


def test_a_failed_sync_stops_the_server_and_leaves_no_hole_in_its_log(play):
    async def story(cluster):
        (server,) = cluster.servers
        written = await write(cluster.client(), 1)
        await asyncio.sleep(0.2)
        server.disk.fails_next_sync = True
        failure = server.server.failure
        with pytest.raises(errors.OutcomeUnknown):
            await cluster.client(timeout_seconds=0.2).add_node("in doubt")
        assert "cannot sync server-1:7800/log/" in failure.result().message
        await until(cluster.is_ready)
        await check_nothing_is_lost(cluster, written)

    play(story, servers=1, shards=1)


def test_a_snapshot_that_is_damaged_on_its_way_is_refused_and_sent_again(play):
    async def story(cluster):
        follower, flipped = cluster.servers[2], []

        def flip_a_bit(call):
            chunk = call.send_snapshot
            if call.group == 1 and chunk.values and len(flipped) < 4:
                column = (chunk.keys, chunk.values)[len(flipped) % 2]
                row = cluster.world.random.randrange(len(column))
                column[row] = column[row][:-1] + bytes([column[row][-1] ^ 1])
                flipped.append(row)

        follower.kill(1000)
        written = await write(cluster.client(), 8)
        await until(lambda: cluster.replicas(1)[cluster.leader(1)].base.index > 4)
        follower.on_call = flip_a_bit
        follower.start()
        await cluster.elect(1, follower)
        assert len(flipped) == 4
        assert await all_ids(cluster.client()) == sorted(written)

    play(story, servers=3, shards=1, log_max_bytes=2048)


def test_a_follower_that_missed_deletes_and_the_log_of_them_does_not_bring_them_back(play):
    async def story(cluster):
        client, follower = cluster.client(), cluster.servers[2]
        vectors = [[1.0, number] for number in range(101)]
        *doomed, kept = await client.add_nodes(labels="Item", embeddings=vectors)
        await until(lambda: len({each.applied for each in cluster.replicas(1).values()}) == 1)
        follower.machine.process.pause()  # so that its memory, too, has all of them
        cluster.isolate(follower)
        await asyncio.sleep(3)
        for node_id in doomed:
            await client.delete_node(node_id)
        await asyncio.sleep(1)
        cluster.world.network.cuts.clear()
        follower.machine.process.resume()
        await cluster.elect(1, follower)
        assert cluster.world.reached["snapshots received"]
        assert [await client.get_node(node_id) for node_id in doomed] == [None] * 100
        assert await all_ids(client) == [kept]
        assert [hit.node.node_id for hit in await client.vector_search([1.0, 0.0], k=5)] == [kept]

    play(story, servers=3, shards=1, log_max_bytes=4096)
