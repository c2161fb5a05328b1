"""Turns a question into one read of the graph."""

from dataclasses import dataclass, field
from typing import Any, Final, Literal, TypedDict

from cairngraph._async_engine import AsyncGraphEngine
from cairngraph._results import Edge
from cairngraph.errors import InvalidArgument, NotFound, ResourceExhausted
from cairngraph.genai._knowledge.names import ENTITY, EXTRACTED_FROM, key_for
from cairngraph.genai._provider import Provider
from cairngraph.genai._templates import as_json

_NAMES_SHOWN: Final = 60  # of labels, and of edge types
_HOPS_MAX: Final = 3
_CANDIDATES: Final = 20  # for the start of a traversal
_BOTH_ENDS: Final = ("source", "target")

_SYSTEM: Final = """\
You turn a question about a property graph into one operation that reads it.
- "cypher", with an openCypher `statement` that only reads: for counts, comparisons and patterns.
  Use only the labels, properties and edges listed. Return named values, not whole nodes.
  A name may be spelt otherwise in the graph, so prefer toLower(n.name) CONTAINS 'word'.
- "search", with `text`: for what is about a topic, or like something.
- "traversal", with `text` naming one thing, `hops` from 1 to 3, and any `edge_types` to keep to:
  for what that thing is connected to."""

# Each looks at a few nodes or edges, however large the graph is.
_PROPERTIES: Final = """
    MATCH (n:{name}) WITH n LIMIT 25
    UNWIND keys(n) AS key
    UNWIND CASE WHEN key = 'attributes' AND n:Entity
        THEN [inner IN keys(n.attributes) | 'attributes.' + inner] ELSE [key] END AS name
    RETURN DISTINCT name ORDER BY name LIMIT 40"""
_ENDS: Final = """
    MATCH (a)-[r:{name}]->(b) WITH a, r, b LIMIT 100
    RETURN DISTINCT labels(a) AS source, labels(b) AS target, keys(r) AS keys LIMIT 6"""


class GraphAnswer(TypedDict):
    """What `AIGraphBuilder.query` did, and found.

    Attributes:
        query: The statement that was run, or the text that was looked for.
        results: A statement's rows; `node`, `score` and `passage` for each hit of a search; or
            `source`, `edge` and `target` for each edge of a traversal.
        truncated: There are more than the limit.
    """

    operation: Literal["cypher", "search", "traversal"]
    query: str
    results: list[dict[str, Any]]
    truncated: bool


@dataclass
class GraphOperation:
    """The read that answers the question."""

    operation: Literal["cypher", "search", "traversal"]
    statement: str = ""
    text: str = ""
    hops: int = 1
    edge_types: list[str] = field(default_factory=list)


async def answer(
    engine: AsyncGraphEngine, provider: Provider, question: str, limit: int
) -> GraphAnswer:
    rows: list[dict[str, Any]] = []

    async def run(chosen: GraphOperation) -> None:
        try:
            rows[:] = await _RUN[chosen.operation](engine, chosen, limit + 1)
        except (InvalidArgument, NotFound, ResourceExhausted) as refusal:
            raise ValueError(f"The database refused it: {refusal}") from refusal

    prompt = f"{await _describe(engine)}\n\nThe question:\n{question}"
    reply = await provider.generate(
        prompt, system=_SYSTEM, output=GraphOperation, check=run, simple=False
    )
    chosen = reply.output
    return GraphAnswer(
        operation=chosen.operation,
        query=chosen.statement if chosen.operation == "cypher" else chosen.text,
        results=rows[:limit],
        truncated=len(rows) > limit,
    )


async def _cypher(engine: AsyncGraphEngine, chosen: GraphOperation, most: int) -> list[Any]:
    if not chosen.statement.strip():
        raise ValueError("A cypher operation needs a `statement`.")
    rows = []
    # The server refuses a write, however the statement hides it and whatever the key may do.
    async with engine.query_stream(chosen.statement, read_only=True) as stream:
        async for row in stream:
            rows.append(row)
            if len(rows) == most:
                break
    return rows


async def _search(engine: AsyncGraphEngine, chosen: GraphOperation, most: int) -> list[Any]:
    if not chosen.text.strip():
        raise ValueError("A search needs a `text`.")
    hits = await engine.hybrid_search(chosen.text, k=most)
    return [{"node": hit.node, "score": hit.score, "passage": hit.passage} for hit in hits]


async def _traversal(engine: AsyncGraphEngine, chosen: GraphOperation, most: int) -> list[Any]:
    if not chosen.text.strip() or not 1 <= chosen.hops <= _HOPS_MAX:
        raise ValueError(f"A traversal needs a `text`, and `hops` from 1 to {_HOPS_MAX}.")
    hits = await engine.fulltext_search(chosen.text, labels=[ENTITY], limit=_CANDIDATES)
    hits = hits or await engine.fulltext_search(chosen.text, limit=_CANDIDATES)
    if not hits:
        return []
    key = key_for(chosen.text)
    named = (hit for hit in hits if key_for(str(hit.node.properties.get("name"))) == key)
    start = next(named, hits[0]).node
    reached = await engine.traverse(start.node_id, chosen.edge_types or None, "both", chosen.hops)
    nodes = {node.node_id: node for node in (start, *reached.nodes)}

    def remoteness(edge: Edge) -> tuple[bool, bool]:
        is_provenance = edge.edge_type in (EXTRACTED_FROM, "MENTIONS", "ABOUT")
        return is_provenance, start.node_id not in (edge.source_id, edge.target_id)

    return [
        {"source": nodes[edge.source_id], "edge": edge, "target": nodes[edge.target_id]}
        for edge in sorted(reached.edges, key=remoteness)[:most]
    ]


_RUN: Final = {"cypher": _cypher, "search": _search, "traversal": _traversal}


async def labels_and_edge_types(engine: AsyncGraphEngine) -> tuple[list[str], list[str]]:
    """Return as many of the graph's as a prompt has room for."""
    labels = await engine.query("CALL db.labels()", read_only=True)
    edge_types = await engine.query("CALL db.relationshipTypes()", read_only=True)
    return (
        [row["label"] for row in labels[:_NAMES_SHOWN]],
        [row["relationshipType"] for row in edge_types[:_NAMES_SHOWN]],
    )


async def _describe(engine: AsyncGraphEngine) -> str:
    labels, edge_types = await labels_and_edge_types(engine)
    lines = ["Labels, with their properties:"]
    for label in labels:
        rows = await engine.query(_PROPERTIES.format(name=quoted(label)), read_only=True)
        lines.append(f"{quoted(label)} {as_json([row['name'] for row in rows])}")
    lines.append("\nEdges, with their properties:")
    for edge_type in map(quoted, edge_types):
        for row in await engine.query(_ENDS.format(name=edge_type), read_only=True):
            source, target = ("".join(f":{quoted(n)}" for n in row[end]) for end in _BOTH_ENDS)
            lines.append(f"({source})-[:{edge_type}]->({target}) {as_json(row['keys'])}")
    return "\n".join(lines)


def quoted(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else f"`{name.replace('`', '``')}`"
