"""Removes versions, with every mention of them."""

from typing import Final

from cairngraph_core.model.records import encode
from cairngraph_node.consensus.machine import Batch
from cairngraph_node.shard import keys
from cairngraph_node.shard.history import indexes
from cairngraph_node.storage.store import Store

# These three are part of the format: they decide where a step ends.
_STEP_COST: Final = 1000
_BYTES_PER_COST: Final = 2048
_REMOVAL_COST: Final = 2


class Removal:
    """One step's worth. The store shows none of it until the step's batch is written."""

    def __init__(self, store: Store, tenant: str, batch: Batch) -> None:
        self._store = store
        self._tenant = tenant
        self._batch = batch
        self._cost = 0
        self._gone: dict[bytes, None] = {}
        self._tombstones: set[bytes] = set()
        self._commits: dict[int, keys.CommitRecord | None] = {}

    @property
    def is_full(self) -> bool:
        return self._cost >= _STEP_COST

    def count_read(self, value: bytes = b"") -> None:
        self._cost += 1 + len(value) // _BYTES_PER_COST

    def remove(self, key: bytes, value: bytes) -> None:
        if key in self._gone:
            return
        self._gone[key] = None
        self._cost += _REMOVAL_COST
        kind, (_, entity_id) = keys.kind_of(key), keys.names_of(key)
        commit = self._commit(keys.timestamp_of(key))
        if commit and kind != keys.UNIQUE:
            agent, stamp = indexes.author_of(kind, entity_id, value, commit), keys.stamp_of(key)
            if agent:
                entry = indexes.contribution(self._tenant, agent.id, kind, entity_id, stamp)
                self._batch.deletes.append(entry)

    def leave_tombstone(self, key: bytes) -> None:
        """Put one in place of a removed version, so that the one before does not come back."""
        tombstone = key[:-1] + b"\0"
        self._tombstones.add(tombstone)
        self._batch.puts.append((tombstone, b""))

    def finish(self) -> None:
        struck: dict[int, set[tuple[bytes, str]]] = {}
        for key in self._gone:
            self._batch.deletes.append(key)
            if not self._stays(key[:-1] + bytes([key[-1] ^ 1])):  # one commit can write both
                kind, (_, entity_id) = keys.kind_of(key), keys.names_of(key)
                at = keys.timestamp_of(key)
                struck.setdefault(at, set()).add((kind, entity_id))
                self._batch.deletes.append(indexes.succession(self._tenant, at, kind, entity_id))
        for at, entities in struck.items():
            if commit := self._commits[at]:
                _strike(commit, entities)
                if commit.node_ids or commit.edge_ids or commit.unique_ids:
                    self._batch.puts.append((keys.commit(at), encode(commit)))
                else:
                    self._batch.deletes.append(keys.commit(at))

    def _stays(self, key: bytes) -> bool:
        return key in self._tombstones or (
            key not in self._gone and self._store.get(key) is not None
        )

    def _commit(self, timestamp: int) -> keys.CommitRecord | None:
        """A shard that only holds copies of a commit's edges has no record of it."""
        if timestamp not in self._commits:
            value = self._store.get(keys.commit(timestamp)) or b""
            self.count_read(value)
            self._commits[timestamp] = keys.decode_commit(value) if value else None
        return self._commits[timestamp]


def _strike(commit: keys.CommitRecord, entities: set[tuple[bytes, str]]) -> None:
    for kind in {kind for kind, _ in entities}:
        ids = commit.ids_of(kind)
        ids[:] = [entity_id for entity_id in ids if (kind, entity_id) not in entities]
    if deleters := commit.deleters:
        for kind, entity_id in entities:
            deleters.places.pop(kind + entity_id.encode(), None)
        used = set(deleters.places.values())
        deleters.metadata = [
            m if place in used else b"" for place, m in enumerate(deleters.metadata)
        ]
