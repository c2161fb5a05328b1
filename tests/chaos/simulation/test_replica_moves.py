"""Replicas that move, or are lost and rebuilt, at the worst moments."""

import asyncio
import itertools
from functools import partial
from zlib import crc32

import pytest

from cairngraph.internal.v1 import node_service_pb2 as pb
from cairngraph_core.cluster.replica_ids import members_of, server_of
from cairngraph_core.model.slots import META_GROUP
from cairngraph_ops.chaos.simulation import membership, recovery
from cairngraph_ops.chaos.simulation.cluster import until
from cairngraph_ops.chaos.simulation.disk import Step
from cairngraph_ops.chaos.simulation.loop import Fuse


async def write(cluster, count):
    client = cluster.client()
    return [(await client.add_node(None, ["Item"])).node_id for _ in range(count)]


async def check_all_there(cluster, written):
    found = await cluster.client().query(filters={"node_type": "Item"})
    assert sorted(node.node_id for node in found.nodes) == sorted(written)


async def settle(cluster):
    await until(lambda: not any(recovery.unsettled(cluster)), 60)


def servers_in(replica):
    return sorted(map(server_of, members_of(replica.membership)))


@pytest.mark.parametrize("change", [{"drain": True}, {"remove": True}], ids=["drain", "remove"])
def test_an_isolated_leader_does_not_remove_its_peers(play, change):
    async def story(cluster):
        assert await membership.add(cluster, cluster.start_new_server())
        await settle(cluster)
        leader = cluster.leader(META_GROUP)
        replica = cluster.replicas(META_GROUP)[leader]
        before = leader.server.directory.placement, servers_in(replica), replica.engine.last_index()
        cluster.isolate(leader)
        for peer in set(servers_in(replica)) - {leader.id}:
            request = pb.ChangePlacementRequest(server_id=peer, **change)
            call = pb.Call(cluster_id=leader.server.directory.cluster_id, change_placement=request)
            reply = await leader.machine.process.spawn(leader.answer(call))
            assert reply.WhichOneof("response") == "not_leader"
        await asyncio.sleep(20)  # nor does it take their silence for loss
        placement = leader.server.directory.placement
        assert (placement, servers_in(replica), replica.engine.last_index()) == before
        cluster.world.network.cuts.clear()

    play(story, shards=1)


@pytest.mark.parametrize("founders", [1, 3])
def test_every_founder_is_replaced_and_none_is_needed_again(play, founders):
    async def story(cluster):
        written = await write(cluster, 3)
        for _ in range(3):
            assert await membership.add(cluster, cluster.start_new_server())
        await settle(cluster)
        for founder in cluster.founders:
            founder.is_wanted = False
            founder.lose_power(0)
            assert await membership.drain(cluster, founder)
            await settle(cluster)
            assert await membership.remove(cluster, founder)
            written += await write(cluster, 1)
        for server in cluster.servers:
            server.lose_power(0)
        await check_all_there(cluster, written)

    play(story, servers=founders, may_grow=True)


def flip_a_bit_mid_log(server):
    _, segment = next(each for each in server.disk.walk("log/") if each[1].last_synced_offset)
    segment.flip(8 * segment.last_synced_offset - 1)


def truncate_the_log(server):
    *_, (_, segment), _ = server.disk.walk("log/")  # the manifest comes last
    segment.truncate(segment.last_synced_offset)


def damage_the_store(server):
    server.disk.find("groups/1.0").sound_reads = 3


def wipe_the_volume(server):
    server.disk.wipe()


@pytest.mark.parametrize(
    "harm", [flip_a_bit_mid_log, truncate_the_log, damage_the_store, wipe_the_volume]
)
def test_a_server_that_lost_data_elects_nobody_who_lacks_it_and_is_rebuilt(play, harm):
    async def story(cluster):
        keeper = cluster.leader(1)
        victim, ignorant = (each for each in cluster.servers if each is not keeper)
        ignorant.kill(1000)
        written = await write(cluster, 5)
        keeper.kill(1000)
        victim.kill(0)
        victim.expect_damage()
        harm(victim)
        ignorant.start()
        await asyncio.sleep(10)
        assert cluster.leader(1) is None
        assert cluster.world.reached["damage found"] == (harm is not wipe_the_volume)
        keeper.start()
        await settle(cluster)
        await cluster.elect(1, victim)
        keeper.kill(3)
        await check_all_there(cluster, written)

    play(story, shards=1)


def test_a_rebuilt_replica_is_still_a_member_after_a_power_loss(play):
    async def story(cluster):
        written = await write(cluster, 3)
        first, second, _ = cluster.servers
        first.kill(0)
        first.expect_damage()
        wipe_the_volume(first)
        await asyncio.sleep(0.1)
        await settle(cluster)
        await asyncio.sleep(0.1)
        for server in cluster.servers:
            server.lose_power(0)
        second.expect_damage()
        wipe_the_volume(second)
        await settle(cluster)
        await check_all_there(cluster, written)

    play(story, shards=1)


def test_a_power_loss_at_any_step_of_setting_damaged_data_aside(play):
    async def story(step, cluster):
        written, victim = await write(cluster, 2), cluster.servers[2]
        victim.kill(0)
        victim.expect_damage()
        flip_a_bit_mid_log(victim)
        victim.disk.fuses[Step.ANY] = fuse = Fuse(step, partial(victim.lose_power, 0.01))
        await until(lambda: cluster.world.reached["volumes set aside"] or fuse.has_blown)
        victim.disk.fuses.clear()
        await settle(cluster)
        await check_all_there(cluster, written)
        return fuse.has_blown

    steps = next(n for n in itertools.count() if not play(partial(story, n), seed=n, shards=1))
    assert steps > 15


def test_a_new_leader_sends_a_snapshot_to_the_follower_that_it_needs_for_its_first_commit(play):
    async def story(cluster):
        first = cluster.leader(1)
        second, behind = (each for each in cluster.servers if each is not first)
        behind.kill(1000)
        written = await write(cluster, 12)
        await until(lambda: cluster.replicas(1)[second].base.index > 4)
        first.kill(1000)
        behind.start()
        await check_all_there(cluster, written)
        first.start()

    play(story, shards=1, log_max_bytes=2048)


def test_a_learner_is_kept_however_long_its_snapshot_takes(play):
    async def story(cluster):
        written, victim = await write(cluster, 2), cluster.servers[2]
        victim.wipe(0)
        await until(lambda: victim.server and victim.server.is_running)
        lags = cluster.world.network.lags

        def slow_down(call):  # its reports stay prompt
            if call.HasField("send_snapshot") and call.send_snapshot.sequence == 0:
                link = cluster.leader(call.group).name, victim.name
                cluster.world.operator.after(0.2, lags.pop, link, None)
                lags[link] = 20

        victim.on_call = slow_down
        await settle(cluster)
        assert sum("is being copied" in event for event in cluster.world.story) == 2  # groups
        await check_all_there(cluster, written)

    play(story, shards=1)


def test_two_snapshots_that_end_at_once_are_not_both_installed(play):
    async def story(cluster):
        leader = cluster.leader(1)
        follower = next(each for each in cluster.servers if each is not leader)
        cluster.isolate(follower)
        written, replica = await write(cluster, 2), cluster.replicas(1)[leader]
        keys, values = zip(*replica.store.scan(), strict=True)
        checksum = crc32(b"".join(map(bytes.__add__, keys, values)))
        whole = {"sequence": 1, "keys": keys, "values": values, "checksum": checksum, "last": True}
        header = {"recipient": follower.id, "index": replica.applied, "term": replica.term}

        def send(transfer_id, **chunk):
            request = pb.SendSnapshotRequest(transfer_id=transfer_id, **header, **chunk)
            cluster_id = leader.server.directory.cluster_id
            call = pb.Call(cluster_id=cluster_id, group=1, send_snapshot=request)
            return follower.machine.process.spawn(follower.answer(call))

        await send(1)
        second_begins = send(2)
        await asyncio.sleep(0)
        follower.machine.work_seconds = 0.1
        first_ends = send(1, **whole)
        await second_begins
        assert "being installed" in (await send(2, **whole)).error.message
        assert (await first_ends).send_snapshot.complete
        cluster.world.network.cuts.clear()
        await cluster.elect(1, follower)
        await check_all_there(cluster, written)

    play(story, shards=1)


@pytest.mark.parametrize("seed", range(4))
def test_a_replica_that_is_elected_while_it_is_being_removed_gives_way(play, seed):
    async def story(cluster):
        assert await membership.add(cluster, cluster.start_new_server())
        await settle(cluster)
        leader = cluster.leader(1)
        leaving = next(each for each in cluster.replicas(1) if each is not leader)
        replica = cluster.replicas(1)[leader]
        assert await membership.drain(cluster, leaving)
        await until(lambda: replica.membership.learners)
        proposed = replica.engine.last_index()
        while replica.engine.last_index() == proposed:
            await asyncio.sleep(0.0001)
        cluster.offer(1, leaving)  # which gets the entry that removes it first
        leaving.machine.work_seconds = 0.02  # so that the others commit ahead of its own syncs
        writers = [asyncio.create_task(write(cluster, 10)) for _ in range(3)]
        written = [each for ids in await asyncio.gather(*writers) for each in ids]
        await settle(cluster)
        await check_all_there(cluster, written)

    play(story, seed=seed, shards=1)


def test_a_group_without_a_quorum_does_not_keep_the_log_of_the_others_from_being_trimmed(
    play, id_in
):
    async def story(cluster):
        # Groups 0 to 3 are on servers 123, 234, 345 and 451.
        client, server = cluster.client(), cluster.servers[2]
        await cluster.elect(2, server)
        for each in cluster.servers[3:]:
            each.kill(1000)
        stranded = asyncio.create_task(cluster.client(100).add_node(id_in(cluster, 2)))
        for _ in range(100):
            await client.add_node(id_in(cluster, 1), [], {"text": "x" * 500})
        await asyncio.sleep(2)
        assert sum(len(file.cached) for _, file in server.disk.walk("log/")) < 2 * 4096
        last_index = cluster.replicas(2)[server].engine.last_index()
        assert cluster.replicas(2)[server].applied < last_index
        server.lose_power(0)
        await until(lambda: server in cluster.replicas(2))
        assert cluster.replicas(2)[server].engine.last_index() == last_index
        cluster.start()
        await stranded

    play(story, servers=5, shards=3, log_max_bytes=4096)
