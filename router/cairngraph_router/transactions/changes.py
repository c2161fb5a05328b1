"""A transaction's own versions of nodes or edges, and how they are found and undone."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic

import msgspec

from cairngraph_router.routing.entities import Kind, R, Version

Ids = dict[str, None]  # a set that keeps its order, so that the same input gives the same error


@dataclass(frozen=True, slots=True)
class _Before(Generic[R]):
    """What was held under an id before a write to it."""

    deleted: Version[R] | None
    created: Version[R] | None
    updated: Version[R] | None


class Changes(msgspec.Struct, Generic[R]):
    """A transaction's dealings with nodes, or with edges."""

    kind: Kind[R]
    read: Ids = {}
    absent: Ids = {}  # must not exist at the commit
    deleted: dict[str, Version[R]] = {}  # as the snapshot has them
    created: dict[str, Version[R]] = {}
    updated: dict[str, Version[R]] = {}
    stored: dict[str, Version[R]] = {}  # before the first write to each
    deleters: dict[str, bytes] = {}  # encoded agent metadata, by id
    put_ids: list[str] = []  # one for each version it has held; only grows
    journal: dict[str, _Before[R]] | None = None  # while a savepoint is open, as it found them

    def __bool__(self) -> bool:
        return bool(self.deleted or self.created or self.updated)

    def __contains__(self, entity_id: str) -> bool:
        return entity_id in self.created or entity_id in self.updated or entity_id in self.deleted

    def get(self, entity_id: str) -> Version[R] | None:
        return self.created.get(entity_id) or self.updated.get(entity_id)

    def versions(self) -> list[Version[R]]:
        return [*self.created.values(), *self.updated.values()]

    def create(self, versions: Sequence[Version[R]]) -> None:
        by_id = {version.id: version for version in versions}
        self._remember(by_id)
        self.created |= by_id
        self.put_ids += by_id

    def replace(self, old: Version[R], version: Version[R]) -> None:
        if old.id not in self:
            self.stored[old.id] = old
        self._remember([version.id])
        (self.created if version.id in self.created else self.updated)[version.id] = version
        self.put_ids.append(version.id)

    def delete(self, version: Version[R], deleter: bytes) -> None:
        if version.id not in self:
            self.stored[version.id] = version
        self._remember([version.id])
        if not self.created.pop(version.id, None):
            self.updated.pop(version.id, None)
            self.deleted[version.id] = self.stored[version.id]
            if deleter:
                self.deleters[version.id] = deleter
            else:
                self.deleters.pop(version.id, None)  # from a deletion that was undone

    def undo(self) -> None:
        """Take back the writes in the journal."""
        while self.journal:
            entity_id, before = self.journal.popitem()
            for versions, version in (
                (self.deleted, before.deleted),
                (self.created, before.created),
                (self.updated, before.updated),
            ):
                if version:
                    versions[entity_id] = version
                else:
                    versions.pop(entity_id, None)
            self.put_ids.append(entity_id)

    def _remember(self, ids: Iterable[str]) -> None:
        if self.journal is not None:
            self.journal |= {
                i: _Before(self.deleted.get(i), self.created.get(i), self.updated.get(i))
                for i in ids
                if i not in self.journal
            }


class Lookup(Generic[R]):
    """Finds a transaction's own versions by a key. It costs nothing until it is asked."""

    def __init__(self, changes: Changes[R], key_of: Callable[[R], Hashable]) -> None:
        self._changes = changes
        self._key_of = key_of
        self._ids: dict[Hashable, Ids] = {}  # with those that no longer have the key
        self._seen = 0

    def find(self, key: Hashable) -> list[Version[R]]:
        changes, key_of = self._changes, self._key_of
        if self._seen < len(changes.put_ids):
            for version in filter(None, map(changes.get, changes.put_ids[self._seen :])):
                self._ids.setdefault(key_of(version.record), {})[version.id] = None
            self._seen = len(changes.put_ids)
        held = filter(None, map(changes.get, self._ids.get(key, ())))
        return [version for version in held if key_of(version.record) == key]
