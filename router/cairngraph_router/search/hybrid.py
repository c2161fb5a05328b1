"""Answers a question by words, by meaning, or by both."""

from dataclasses import dataclass
from typing import Final

from cairngraph.errors import InvalidArgument
from cairngraph.v1.search_service_pb2 import SEARCH_MODE_TEXT, SEARCH_MODE_VECTOR, SearchMode
from cairngraph_core.model.embeddings import QUERY, Floats
from cairngraph_router.router import Router
from cairngraph_router.search.fusion import fuse
from cairngraph_router.search.ranking import Among, by_text, by_vector
from cairngraph_router.transactions.transaction import Transaction

DEFAULT_K: Final = 10
_CANDIDATES_MIN: Final = 100  # of each ranking that is fused


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    k: int | None
    among: Among
    mode: SearchMode.ValueType
    embedding: Floats | None = None
    seed_ids: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Found:
    """As `Hit` in the public API."""

    node_id: str
    score: float
    passage: str = ""
    path: tuple[str, ...] = ()
    path_edge_types: tuple[str, ...] = ()


async def answer(router: Router, transaction: Transaction, question: Question) -> list[Found]:
    k = DEFAULT_K if question.k is None else question.k
    among, embedding = question.among, question.embedding
    if question.mode == SEARCH_MODE_TEXT:
        ranking = await by_text(transaction, question.text, k, among)
    elif question.mode == SEARCH_MODE_VECTOR:
        if embedding is None:
            raise InvalidArgument(f"a search by vector needs {QUERY}", field=QUERY)
        ranking = await by_vector(transaction, embedding, k, among)
    else:
        candidates = max(k, _CANDIDATES_MIN)
        rankings = [await by_text(transaction, question.text, candidates, among)]
        if embedding is not None:
            rankings.append(await by_vector(transaction, embedding, candidates, among))
        ranking = fuse(rankings, k)
    return [Found(node_id, score) for node_id, score in ranking]
