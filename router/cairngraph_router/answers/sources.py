"""The evidence for a question, as a model reads it."""

import heapq
import json
from contextlib import aclosing
from dataclasses import dataclass
from typing import Final

from cairngraph.limits import ANSWER_MAX_EDGES, SPREAD_MAX_FAN
from cairngraph.v1.graph_pb2 import DIRECTION_BOTH
from cairngraph.values import Vector
from cairngraph_router.router import Router
from cairngraph_router.routing.snapshot import Step
from cairngraph_router.search import hybrid
from cairngraph_router.search.hybrid import Question
from cairngraph_router.transactions import queries
from cairngraph_router.transactions.transaction import Transaction

_TEXT_MAX_CHARACTERS: Final = 8000
_TITLE_MAX_CHARACTERS: Final = 200
_EDGE_MAX_CHARACTERS: Final = 300  # of its properties
_LIST_MAX_ITEMS: Final = 50


@dataclass(frozen=True, slots=True)
class Source:
    """One node. Each run of white space in `text` is one space."""

    node_id: str
    title: str
    text: str


async def find_sources(
    router: Router, transaction: Transaction, question: Question
) -> list[Source]:
    """Return the best first: a document by its best passage, any other by its values and edges."""
    passages = {
        found.node_id: found.passage for found in await hybrid.answer(router, transaction, question)
    }
    titles, values = {}, {}
    async for nodes in transaction.stream(transaction.buffer.nodes, list(passages)):
        for node in nodes:
            labels, properties = node.record.labels, node.record.properties
            title = properties.get("title") or properties.get("name")
            titles[node.id] = title[:_TITLE_MAX_CHARACTERS] if isinstance(title, str) else ""
            if not passages[node.id]:
                values[node.id] = f"({', '.join(labels)}) {_in_words(properties)}"
    edges = await _edges_among(transaction, {i: titles[i] or i for i in values})
    sources = []
    for node_id, title in titles.items():
        text = (passages[node_id] or values[node_id])[:_TEXT_MAX_CHARACTERS]
        text = " | ".join([text, *edges.get(node_id, ())])
        sources.append(Source(node_id, title, " ".join(text.split())))
    return sources


def as_prompt(question: str, sources: list[Source]) -> str:
    """Each source is one line of JSON, so that no stored text can pose as another source."""
    lines = (
        json.dumps({"source": n, "title": s.title or s.node_id, "text": s.text}, ensure_ascii=False)
        for n, s in enumerate(sources, 1)
    )
    return "\n".join(["The sources:", *lines, "", "The question:", question])


async def _edges_among(transaction: Transaction, names: dict[str, str]) -> dict[str, list[str]]:
    """Return a sentence for each edge between nodes of `names`, by the id of its source."""
    if not names or not transaction.access.reach("edge:read"):
        return {}
    # Both ways, so that a hub's edge is met from its other end.
    step, ranks = Step(DIRECTION_BOTH, fan_max=SPREAD_MAX_FAN), {i: n for n, i in enumerate(names)}
    remoteness: dict[str, int] = {}
    async with aclosing(queries.expand(transaction, list(names), step)) as batches:
        async for links in batches:
            for link in links:
                if link.far_id in ranks:
                    remoteness[link.edge_id] = ranks[link.start_id] + ranks[link.far_id]
    shown = heapq.nsmallest(ANSWER_MAX_EDGES, remoteness, key=lambda i: (remoteness[i], i))
    sentences: dict[str, list[str]] = {}
    async for edges in transaction.stream(transaction.buffer.edges, shown):
        for edge in (each.record for each in edges):
            said = f"{names[edge.source_id]} {edge.edge_type} {names[edge.target_id]}"
            if words := _in_words(edge.properties, _EDGE_MAX_CHARACTERS):
                said += f" ({words[:_EDGE_MAX_CHARACTERS]})"
            sentences.setdefault(edge.source_id, []).append(said)
    return sentences


def _in_words(value: object, room: int = _TEXT_MAX_CHARACTERS) -> str:
    """Spell out about `room` characters of a value, however large it is."""
    if isinstance(value, dict):
        items = [
            (f"{name}: ", value[name])
            for name in heapq.nsmallest(_LIST_MAX_ITEMS, value)
            if not (name.startswith(("embedding", "_")) or isinstance(value[name], Vector | bytes))
        ]
    elif isinstance(value, list):
        items = [("", inner) for inner in value[:_LIST_MAX_ITEMS]]
    else:
        return str(value)[:room]
    parts = []
    for prefix, inner in items:
        if room <= 0:
            break
        words = _in_words(inner, room)
        parts.append(f"{prefix}({words})" if isinstance(inner, dict | list) else prefix + words)
        room -= len(parts[-1]) + 2
    return "; ".join(parts)
