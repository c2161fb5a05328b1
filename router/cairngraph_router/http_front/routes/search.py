"""Search, and questions that a language model answers."""

from dataclasses import dataclass
from typing import Literal

from cairngraph import Answer, AsyncGraphEngine, Hit
from cairngraph_router.http_front.route import Arguments, Map, Moment, Writing, route
from cairngraph_router.in_process import InProcessEngine


class Search(Arguments, kw_only=True):
    text: str
    k: int | None = None
    label: str | list[str] | None = None
    filters: Map | None = None
    mode: Literal["vector", "text", "hybrid", "graph"] = "graph"
    query_embedding: list[float] | None = None
    seed_nodes: list[str] | None = None
    seed_hops: int | None = None


class VectorSearch(Arguments, kw_only=True):
    query_embedding: list[float]
    k: int = 10
    label: str | None = None
    filters: Map | None = None
    property: str = "embedding"
    as_of: Moment | None = None


class Question(Writing, kw_only=True):
    question: str
    k: int | None = None
    label: str | list[str] | None = None
    filters: Map | None = None
    mode: Literal["vector", "text", "hybrid", "graph"] = "graph"
    chat_model: str | None = None
    read_only: bool = False


@dataclass(frozen=True, slots=True)
class Hits:
    """The best is first. `warning` says why the search fell short of its mode, if it did."""

    hits: list[Hit]
    warning: str | None = None


@route("POST", "/search")
async def search(engine: InProcessEngine, given: Search) -> Hits:
    """Find the nodes that best answer a text: by meaning, by words, by both, or through edges."""
    hits = await engine.hybrid_search(**given.keywords())
    return Hits(hits, next(iter(engine.warnings), None))


@route("POST", "/search/vector")
async def vector_search(engine: AsyncGraphEngine, given: VectorSearch) -> Hits:
    """Find the nodes whose vectors are nearest."""
    return Hits(await engine.vector_search(**given.keywords()))


@route("POST", "/rag/query")
async def ask(engine: AsyncGraphEngine, given: Question) -> Answer:
    """Have one of the server's chat models answer from what a search finds, with citations.

    Unless `read_only`, the answer is written to the graph as an Inference.
    """
    return await engine.ask(**given.keywords())
