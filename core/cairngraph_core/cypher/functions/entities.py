"""Functions of nodes, relationships, paths and maps."""

from cairngraph_core.cypher.functions.registry import Environment, scalar
from cairngraph_core.cypher.values import Node, Path, Relationship, Type, Value


@scalar("id", Type.ENTITY, returns=Type.STRING)
@scalar("elementId", Type.ENTITY, returns=Type.STRING)
def element_id(entity: Node | Relationship) -> str:
    return entity.id


@scalar("labels", Type.NODE, returns=Type.LIST, reads_records=True)
def labels(node: Node) -> list[str]:
    return list(node.labels)


@scalar("type", Type.RELATIONSHIP, returns=Type.STRING)
def relationship_type(relationship: Relationship) -> str:
    return relationship.type


@scalar("properties", Type.ENTITY | Type.MAP, returns=Type.MAP, reads_records=True)
def properties(subject: Node | Relationship | dict[str, Value]) -> dict[str, Value]:
    return subject if isinstance(subject, dict) else dict(subject.properties)


@scalar("keys", Type.ENTITY | Type.MAP, returns=Type.LIST, reads_records=True)
def keys(subject: Node | Relationship | dict[str, Value]) -> list[str]:
    # A map has no order, and the one in which it happened to arrive must not show.
    return sorted(subject if isinstance(subject, dict) else subject.properties)


@scalar("startNode", Type.RELATIONSHIP, returns=Type.NODE, takes_environment=True, stable=False)
def start_node(environment: Environment, relationship: Relationship) -> Node:
    return environment.node(relationship.source_id)


@scalar("endNode", Type.RELATIONSHIP, returns=Type.NODE, takes_environment=True, stable=False)
def end_node(environment: Environment, relationship: Relationship) -> Node:
    return environment.node(relationship.target_id)


@scalar("nodes", Type.PATH, returns=Type.LIST)
def nodes(path: Path) -> list[Node]:
    return list(path.nodes)


@scalar("relationships", Type.PATH, returns=Type.LIST)
def relationships(path: Path) -> list[Relationship]:
    return list(path.relationships)


@scalar("length", Type.PATH, returns=Type.INTEGER)
def length(path: Path) -> int:
    return len(path.relationships)
