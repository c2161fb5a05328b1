"""Scenes: short stories that a test tells on a simulated cluster."""

import itertools

import pytest

import harness
from cairngraph_core.model.slots import shard_of, slot_of
from cairngraph_ops.chaos.simulation import recovery
from cairngraph_ops.chaos.simulation.cluster import Cluster, Shape, until
from cairngraph_ops.chaos.simulation.world import World


@pytest.fixture(autouse=True)
def _raft():
    harness.require_raft()


@pytest.fixture
def play():
    """`play(story)` awaits `story(cluster)` on a new cluster, which must then come to rest with
    equal replicas and no locks. It returns what the story did."""

    def play(story, *, seed=0, started=True, **shape):
        world = World(seed)
        cluster = Cluster(world, Shape(**shape))

        async def main():
            if started:
                cluster.start()
                await until(cluster.is_ready)
            result = await story(cluster)
            await until(lambda: not any(recovery.unsettled(cluster)), 60)
            await recovery.compare_replicas(cluster, 1)
            return result

        try:
            result = world.run(main())
            assert not world.anomalies
        except BaseException:
            print(*world.story, *world.anomalies, *recovery.unsettled(cluster), sep="\n")
            raise
        return result

    return play


@pytest.fixture
def id_in():
    """`id_in(cluster, shard)` is a new node id that belongs to that shard."""
    ids = (f"node-{number}" for number in itertools.count())
    return lambda cluster, shard: next(
        each for each in ids if shard_of(slot_of(each), cluster.shape.shards) == shard
    )
