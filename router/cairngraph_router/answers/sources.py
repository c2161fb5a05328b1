"""The evidence for a question, as a model reads it."""

import heapq
import json
from dataclasses import dataclass
from typing import Final

from cairngraph.values import Vector
from cairngraph_router.router import Router
from cairngraph_router.search import hybrid
from cairngraph_router.search.hybrid import Question
from cairngraph_router.transactions.transaction import Transaction

_TEXT_MAX_CHARACTERS: Final = 8000
_TITLE_MAX_CHARACTERS: Final = 200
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
    """Return the best first: a document by its best passage, and any other node by its values."""
    passages = {
        found.node_id: found.passage for found in await hybrid.answer(router, transaction, question)
    }
    sources = []
    async for nodes in transaction.stream(transaction.buffer.nodes, list(passages)):
        for node in nodes:
            labels, properties = node.record.labels, node.record.properties
            title = properties.get("title") or properties.get("name")
            title = title[:_TITLE_MAX_CHARACTERS] if isinstance(title, str) else ""
            text = passages[node.id] or f"({', '.join(labels)}) {_in_words(properties)}"
            sources.append(Source(node.id, title, " ".join(text[:_TEXT_MAX_CHARACTERS].split())))
    return sources


def as_prompt(question: str, sources: list[Source]) -> str:
    """Each source is one line of JSON, so that no stored text can pose as another source."""
    lines = (
        json.dumps({"source": number, "title": s.title, "text": s.text}, ensure_ascii=False)
        for number, s in enumerate(sources, 1)
    )
    return "\n".join(["The sources:", *lines, "", "The question:", question])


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
