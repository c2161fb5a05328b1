"""An InsertCommand leaves a store exactly as the commits that it is short for would."""

from random import Random

import pytest

from cairngraph.internal.v1.log_pb2 import (
    CommitCommand,
    Part,
    PrepareCommand,
    ResolveCommand,
    ShardCommand,
)
from cairngraph.internal.v1.state_pb2 import Outcome, RequestKey, Schema
from cairngraph.v1.graph_pb2 import Filter
from cairngraph_core.model.insertions import Insertion, fill_columns
from cairngraph_core.model.records import NodeRecord, encode
from cairngraph_core.model.slots import slot_of
from cairngraph_node.consensus.machine import Batch
from cairngraph_node.graph.tenants import Graphs
from cairngraph_node.shard.state import ShardState
from cairngraph_node.storage.store import RocksStores

TENANTS = ["one", "two"]


class Shard:
    def __init__(self, store):
        self.store = store
        self.state = ShardState(1, store, Graphs(1))

    def apply(self, command):
        batch = Batch()
        result = self.state.apply(command, batch)
        self.store.write(batch.puts, batch.deletes)
        return result

    def insert(self, tenant, schema_version, rows, first):
        command = ShardCommand(
            insert={"tenant": tenant, "schema_version": schema_version, "timestamp": first}
        )
        fill_columns(command.insert, rows)
        return list(self.apply(command).timestamps)

    def commit_each(self, tenant, schema_version, rows, first):
        for timestamp, row in enumerate(rows, first):
            key = RequestKey(tenant=tenant, request_id=row.request_id, slot=slot_of(row.node_id))
            outcome = Outcome(
                payload_hash=row.payload_hash, timestamp=timestamp, id_seed=row.id_seed
            )
            commit = CommitCommand(request=key, outcome=outcome, part=row.part(schema_version))
            verdict = self.apply(ShardCommand(commit=commit))
            yield timestamp if verdict.outcome == outcome else 0


@pytest.fixture
def shards(tmp_path):
    stores = [RocksStores(tmp_path).open(name, create=True) for name in ("short", "long")]
    yield [Shard(store) for store in stores]
    for store in stores:
        store.close()


def draw_row(random):
    """Ids recur, and so do requests, some of which then have another id in the same slot."""
    slot, agent = random.randrange(3), random.choice([{}, {"agent_id": "a"}, {"note": 1}])
    record = NodeRecord(random.choice([(), ("A",)]), 1, {"n": random.random()}, agent)
    return Insertion(
        request_id=f"r{random.randrange(150)}",
        payload_hash=random.randbytes(16),
        id_seed=random.randbytes(18),
        key_id=random.choice(["", "key"]),
        agent_metadata=encode(agent) if agent else b"",
        node_id=f"cg_{slot:03x}_{random.randrange(100)}",
        record=encode(record),
    )


def draw_obstacle(random, state, tenant, timestamp):
    """Return a command that takes locks, ends them, or changes the schema."""
    if state.prepared and random.random() < 0.7:
        decision = random.choice([0, timestamp])
        resolve = ResolveCommand(attempt_id=next(iter(state.prepared)), timestamp=decision)
        return ShardCommand(resolve=resolve)
    version = state.schema(tenant).version
    part = random.choice(
        [
            draw_row(random).part(version),
            Part(schema_version=version, read_nodes=[draw_row(random).node_id for _ in range(50)]),
            Part(schema_version=version, read_scans=[Filter()]),
            Part(schema_version=version, schema=Schema(version=version + 1)),
        ]
    )
    key = RequestKey(tenant=tenant, request_id=f"prepared at {timestamp}")
    prepare = PrepareCommand(attempt_id=random.randbytes(16), request=key, part=part)
    return ShardCommand(prepare=prepare)


@pytest.mark.parametrize("seed", range(5))
def test_the_same_rows_commit_and_the_same_bytes_are_stored(shards, seed):
    random, (short, long), results = Random(seed), shards, []
    for timestamp in range(100, 10_000, 100):
        tenant = random.choice(TENANTS)
        if random.random() < 0.4:
            obstacle = draw_obstacle(random, short.state, tenant, timestamp)
            assert short.apply(obstacle) == long.apply(obstacle)
            continue
        version = max(0, short.state.schema(tenant).version + random.choice([-1, 0, 0, 0, 1]))
        rows = [draw_row(random) for _ in range(random.randint(1, 20))]
        timestamps = short.insert(tenant, version, rows, timestamp)
        assert timestamps == list(long.commit_each(tenant, version, rows, timestamp))
        assert short.state.news.latest(tenant) == long.state.news.latest(tenant)
        results += timestamps

    assert list(short.store.scan()) == list(long.store.scan())
    assert 50 < results.count(0) < len(results) - 50
