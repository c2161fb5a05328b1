"""What a leader may say when it has just been elected, or just been deposed."""

import asyncio

import pytest

from cairngraph.internal.v1 import node_service_pb2 as pb
from cairngraph_core.model.records import decode_node
from cairngraph_core.model.slots import META_GROUP
from cairngraph_ops.chaos.simulation.cluster import until
from cairngraph_router.operations.inputs import DEFAULT_TENANT

HOUR_NS = 3600 * 10**9


def ask(server, **call):
    """Put a call to one server, which no router will then take elsewhere."""
    call = pb.Call(cluster_id=server.server.directory.cluster_id, **call)
    return server.machine.process.spawn(server.answer(call))


def ask_for_node(server, node_id):
    request = pb.GetLatestRequest(tenant=DEFAULT_TENANT, kind=pb.ENTITY_KIND_NODE, id=node_id)
    return ask(server, group=1, get_latest=request)


def ask_for_timestamp(server):
    return ask(server, group=META_GROUP, take_timestamps=pb.TakeTimestampsRequest(count=1))


@pytest.mark.parametrize("seed", range(3))
def test_a_leader_just_elected_has_the_write_that_it_did_not_know_was_committed(play, seed):
    async def story(cluster):
        client, old = cluster.client(), cluster.leader(1)
        others = [server for server in cluster.servers if server is not old]
        await client.add_node("x", [], {"value": "old"})
        replica = cluster.replicas(1)[old]
        index = replica.applied + 1
        # From the moment that a follower has the entry, the followers hear no more.
        writing = asyncio.create_task(client.update_node("x", {"value": "new"}))
        while not any(cluster.replicas(1)[each].engine.last_index() >= index for each in others):
            await asyncio.sleep(0)
        cluster.world.network.cuts |= {(old.name, each.name) for each in others}
        await writing
        old.kill(1000)
        assert all(cluster.replicas(1)[each].applied < index for each in others)
        await until(lambda: any(cluster.replicas(1)[each].leader != old.id for each in others))
        answers = []
        while not answers:
            replies = [await ask_for_node(each, "x") for each in others]
            answers = [reply.get_latest for reply in replies if reply.HasField("get_latest")]
            await asyncio.sleep(0.0005)
        assert decode_node(answers[0].record).properties == {"value": "new"}
        cluster.world.network.cuts.clear()
        old.start()

    play(story, seed=seed, shards=1)


@pytest.mark.parametrize("group", [META_GROUP, 1], ids=["timestamp", "node"])
def test_a_leader_that_slept_through_an_election_answers_nothing(play, group):
    async def story(cluster):
        client, old = cluster.client(), cluster.leader(group)
        await client.add_node("x", [], {"value": "old"})
        old.machine.process.pause()
        cluster.isolate(old)
        await until(lambda: cluster.leader(group) is not old)
        await client.update_node("x", {"value": "new"})
        assert cluster.replicas(group)[old].leading_term
        asking = ask_for_node(old, "x") if group else ask_for_timestamp(old)
        old.machine.process.resume()
        assert (await asking).WhichOneof("response") == "not_leader"
        cluster.world.network.cuts.clear()

    play(story, shards=1)


def test_a_read_of_one_node_sees_a_write_whose_timestamp_is_earlier_than_one_acknowledged(
    play, id_in
):
    """Or a snapshot between the two would put them in one order, and this read in the other."""

    async def story(cluster):
        client, slow, quick = cluster.client(), id_in(cluster, 2), id_in(cluster, 1)
        for group, server in enumerate(cluster.servers):
            await cluster.elect(group, server)
        cluster.world.network.lags[cluster.leader(0).name, cluster.leader(2).name] = 0.3
        first = asyncio.create_task(client.add_node(slow))
        await asyncio.sleep(0.1)
        second = await client.add_node(quick)
        assert await client.get_node(id_in(cluster, 2)) is None
        assert not first.done()  # so reads of other nodes do not wait for it
        found = await client.get_node(slow)
        assert (await first).timestamp < second.timestamp
        assert found is not None

    play(story)


@pytest.mark.parametrize("group", [META_GROUP, 1], ids=["timestamps", "shard"])
def test_a_leader_whose_disk_hangs_gives_way(play, group):
    async def story(cluster):
        client, stuck = cluster.client(), cluster.leader(group)
        stuck.machine.work_seconds = 10**6  # while its heartbeats go on
        for _ in range(30):
            await client.add_node()
            await asyncio.sleep(1)
        assert cluster.leader(group) is not stuck
        stuck.machine.work_seconds = 0.001
        stuck.lose_power(0)

    play(story, shards=1)


@pytest.mark.parametrize(
    "errors_in_hours", [(0, 0, 0, 0), (0, 1, 0, 0), (1, -1, -1, 0), (0, 1, -1, 1), (-1, 0, 1, -1)]
)
def test_timestamps_rise_when_a_former_leader_is_elected_again(play, errors_in_hours):
    async def story(cluster):
        client, taken = cluster.client(), []
        for turn, error in enumerate(errors_in_hours):
            leader = cluster.servers[turn % 2]
            leader.machine.clock.error_ns = error * HOUR_NS
            await cluster.elect(META_GROUP, leader)
            taken.append((await ask_for_timestamp(leader)).take_timestamps.first)
            taken.append((await client.add_node()).timestamp)
        assert taken[0] > 0 and taken == sorted(set(taken))

    play(story, shards=1)


@pytest.mark.parametrize("group", [META_GROUP, 1], ids=["timestamp", "barrier"])
@pytest.mark.parametrize(
    ("witness", "is_enough"),
    [
        ("follower", True),
        ("later term", False),
        ("earlier term", False),
        ("itself", False),
        ("no voter", False),
    ],
)
def test_a_witness_stands_for_a_heartbeat_only_if_it_completes_a_majority(
    play, group, witness, is_enough
):
    async def story(cluster):
        await cluster.client().add_node("x")
        leader, replicas = cluster.leader(group), cluster.replicas(group)
        follower = next(replica for server, replica in replicas.items() if server is not leader)
        said = {
            "follower": follower.witness(),
            "later term": pb.Witness(replica_id=follower.id, term=follower.term + 1),
            "earlier term": pb.Witness(replica_id=follower.id, term=follower.term - 1),
            "itself": replicas[leader].witness(),
            "no voter": pb.Witness(replica_id=follower.id + 2**32, term=follower.term),
        }[witness]
        await ask_for_timestamp(cluster.leader(META_GROUP))  # so that enough are reserved
        await until(lambda: replicas[leader].is_idle)
        cluster.isolate(leader)
        if group:
            reply = await ask(leader, group=group, barrier=pb.BarrierRequest(witness=said))
        else:
            request = pb.TakeTimestampsRequest(count=1, witness=said)
            reply = await ask(leader, group=group, take_timestamps=request)
        assert reply.HasField("not_leader") != is_enough
        cluster.world.network.cuts.clear()

    play(story, shards=1)
