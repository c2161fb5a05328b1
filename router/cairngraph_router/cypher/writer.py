"""A statement's writes. Each goes to the transaction at once, and shows in the entity's handle."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final

from cairngraph.limits import VALUE_MAX_DEPTH
from cairngraph.values import Properties
from cairngraph_core.cypher import faults
from cairngraph_core.cypher.values import Node, Path, Relationship, Value, describe
from cairngraph_core.model.records import EdgeRecord, NodeRecord, encode
from cairngraph_router.cypher.graph import Entity, Graph
from cairngraph_router.operations.inputs import check_labels, check_name
from cairngraph_router.routing.entities import Version
from cairngraph_router.transactions.changes import Changes

_NOT_PLAIN: Final = frozenset((list, dict, Node, Relationship, Path))


class Writer:
    """Entities that it changes or deletes must have been loaded.

    Attributes:
        counts: By the names of the fields of `QueryStatistics`.
        changed_names: The labels and properties that it has changed since this was last cleared.
    """

    def __init__(self, graph: Graph, agent_metadata: Properties) -> None:
        self.counts: defaultdict[str, int] = defaultdict(int)
        self.changed_names: set[str] = set()
        self._graph = graph
        self._transaction = graph.transaction
        self._agent_metadata = agent_metadata
        self._must_be_bare: list[str] = []  # nodes that were deleted without DETACH

    async def create_nodes(
        self, labels: Sequence[str], maps: Iterable[Mapping[str, Value]]
    ) -> list[Node]:
        labels = check_labels(labels)
        records = [NodeRecord(labels, 1, self._new(each), self._agent_metadata) for each in maps]
        versions = await self._transaction.create_nodes(None, records)
        self.counts["nodes_created"] += len(records)
        self.counts["labels_added"] += len(records) * len(labels)
        return list(map(self._graph.node_of, versions))

    async def create_edges(
        self, edge_type: str, edges: Iterable[tuple[Node, Node, Mapping[str, Value]]]
    ) -> list[Relationship]:
        check_name(edge_type, "relationship type")
        records = [
            EdgeRecord(edge_type, source.id, target.id, 1, self._new(each), self._agent_metadata)
            for source, target, each in edges
        ]
        versions = await self._transaction.create_edges(None, records)
        self.counts["edges_created"] += len(records)
        return list(map(self._graph.edge_of, versions))

    def set_properties(self, entity: Entity, patch: Mapping[str, Value], *, replace: bool) -> None:
        """A null in `patch` removes. With `replace`, so does leaving a property out."""
        old = entity.properties
        patch = {**dict.fromkeys(old), **patch} if replace else patch
        patch = {name: value for name, value in patch.items() if value is not None or name in old}
        if not patch:
            return
        _check_storable(patch)
        self._replace(entity, {k: v for k, v in (old | patch).items() if v is not None}, None)
        self.counts["properties_set"] += len(patch)
        self.changed_names.update(k for k, v in patch.items() if not _is_same(old.get(k), v))

    def set_labels(self, node: Node, labels: Sequence[str], *, present: bool) -> None:
        old = node.labels
        if changed := [label for label in labels if (label in old) != present]:
            new = [*old, *changed] if present else [x for x in old if x not in changed]
            self._replace(node, node.properties, check_labels(new))
            self.counts["labels_added" if present else "labels_removed"] += len(changed)
            self.changed_names.update(changed)

    async def delete(self, entities: Iterable[Entity], *, detach: bool) -> None:
        live = [entity for entity in dict.fromkeys(entities) if not entity.deleted]
        node_ids = [entity.id for entity in live if isinstance(entity, Node)]
        self._delete(live)
        if not detach:
            self._must_be_bare += node_ids
            return
        async with self._graph.attached(node_ids) as pages:
            async for links in pages:
                edges = list(dict.fromkeys(self._graph.edge(*link[1:]) for link in links))
                await self._graph.load(edges)
                self._delete([edge for edge in edges if not edge.deleted])

    async def finish(self) -> None:
        """Refuse to leave an edge without an end. A later clause may have deleted it till now."""
        if not self._must_be_bare:
            return
        async with self._graph.attached(self._must_be_bare) as pages:
            async for links in pages:
                node_id = min(link.start_id for link in links)
                message = f"node {node_id!r} still has relationships; use DETACH DELETE"
                error = faults.at_runtime(
                    "ConstraintVerificationFailed", "DeleteConnectedNode", message
                )
                error.entity_id = node_id
                raise error

    def _new(self, given: Mapping[str, Value]) -> Properties:
        properties = {name: value for name, value in given.items() if value is not None}
        _check_storable(properties)
        self.counts["properties_set"] += len(properties)
        return properties

    def _replace(
        self, entity: Entity, properties: Properties, labels: tuple[str, ...] | None
    ) -> None:
        changes, old = self._changes(entity), self._version(entity)
        new = self._transaction.replace(changes, old, properties, self._agent_metadata, labels)
        self._graph.fill(entity, new)

    def _delete(self, entities: Sequence[Entity]) -> None:
        nodes = [self._version(each) for each in entities if isinstance(each, Node)]
        edges = [self._version(each) for each in entities if isinstance(each, Relationship)]
        self._transaction.delete(nodes, edges, self._agent_metadata)
        for entity in entities:
            entity.deleted = True
        self.counts["nodes_deleted"] += len(nodes)
        self.counts["edges_deleted"] += len(edges)

    def _changes(self, entity: Entity) -> Changes[Any]:
        buffer = self._transaction.buffer
        return buffer.nodes if isinstance(entity, Node) else buffer.edges

    def _version(self, entity: Entity) -> Version[Any]:
        assert entity.record is not None, "the plan writes an entity without loading it"
        own = self._changes(entity).get(entity.id)
        return own or Version(entity.id, entity.record, encode(entity.record), entity.timestamp)


def _is_same(old: Value, new: Value) -> bool:
    return old is new or (type(old) is type(new) and type(old) not in _NOT_PLAIN and old == new)


def _check_storable(properties: Mapping[str, Value]) -> None:
    for name, value in properties.items():
        check_name(name, "property name")
        if type(value) in _NOT_PLAIN:
            _check_contents(name, value)


def _check_contents(name: str, value: Value) -> None:
    level = [value]
    for _ in range(VALUE_MAX_DEPTH):
        for each in level:
            if type(each) is not list and type(each) is not dict:
                message = f"property {name!r} cannot hold {describe(each)}"
                raise faults.type_error(message, "InvalidPropertyType")
        items = (x for each in level for x in (each.values() if type(each) is dict else each))
        if not (level := [item for item in items if type(item) in _NOT_PLAIN]):
            return
    message = f"property {name!r} has lists and maps nested more than {VALUE_MAX_DEPTH} deep"
    raise faults.argument_error(message)
