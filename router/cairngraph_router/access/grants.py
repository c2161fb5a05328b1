"""What a caller may do, and to which nodes and edges. Nothing here does I/O."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Final

from cairngraph.errors import PermissionDenied


@dataclass(frozen=True, slots=True)
class Reach:
    """How far a permission goes. An empty set is no limit."""

    labels: frozenset[str] = frozenset()
    edge_types: frozenset[str] = frozenset()

    def covers_node(self, labels: Iterable[str]) -> bool:
        return not self.labels or not self.labels.isdisjoint(labels)

    def covers_type(self, edge_type: str) -> bool:
        return not self.edge_types or edge_type in self.edge_types


@dataclass(frozen=True, slots=True)
class Access:
    key_id: str  # empty without a key
    grants: Mapping[str, Reach]  # by "noun:verb", "noun:*" or "*"; the most exact one counts

    def reach(self, permission: str) -> Reach | None:
        noun, grants = permission.partition(":")[0], self.grants
        return grants.get(permission) or grants.get(f"{noun}:*") or grants.get("*")

    def require(self, permission: str) -> Reach:
        if reach := self.reach(permission):
            return reach
        raise PermissionDenied(f"this key lacks the permission {permission}")

    def shows_node(self, labels: Iterable[str]) -> bool:
        reach = self.reach("node:read")
        return reach is not None and reach.covers_node(labels)

    @property
    def edges_depend_on_ends(self) -> bool:
        """Whether `shows_edge` looks at labels. If not, the ends need not be read."""
        return any(reach.labels for reach in self._edge_reaches())

    def shows_edge(self, edge_type: str, *labels_of_ends: Iterable[str]) -> bool:
        reach = self.reach("edge:read")
        return (
            reach is not None
            and reach.covers_type(edge_type)
            and all(
                r.covers_node(labels) for r in self._edge_reaches() for labels in labels_of_ends
            )
        )

    def _edge_reaches(self) -> Iterable[Reach]:
        return filter(None, (self.reach("edge:read"), self.reach("node:read")))


UNLIMITED: Final = Access("", {"*": Reach()})
