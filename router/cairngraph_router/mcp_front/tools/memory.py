"""Memory, and threads of feedback."""

from typing import Annotated, Final, Unpack

from msgspec import Meta

from cairngraph import AsyncGraphEngine, FeedbackThread, Judgement, Trail
from cairngraph_router.mcp_front.tool import tool
from cairngraph_router.mcp_front.tools.arguments import (
    PAGE_ITEMS,
    Limit,
    Map,
    Token,
    Writing,
    page_of,
)

_ADDING: Final = "node:read node:create edge:create"


@tool("memory.history", "reads", "node:read|journey:read")
async def history(
    engine: AsyncGraphEngine,
    entity_id: Annotated[str, Meta(description="A node, an edge or a journey instance.")],
    limit: Limit = PAGE_ITEMS,
    page_token: Token = None,
) -> Trail:
    """Tell what has happened to an entity, oldest first: its changes, the transitions, advice and
    human decisions of its journeys, and the feedback on it. withheld is what your key may not read.
    """
    return await engine.memory.history(entity_id, limit=limit, page_token=page_token)


@tool("memory.search", "reads", "node:read")
async def search(engine: AsyncGraphEngine, query: str, limit: Limit = 10) -> Map:
    """Find precedents by their words: past human decisions, advice, votes, notes on transitions,
    feedback, and Inference and Decision nodes. For the whole story, give a hit's about to
    memory.history.
    """
    return {"hits": await engine.memory.search(query, limit)}


@tool("feedback.open", "adds", _ADDING, "FeedbackThread")
async def open_thread(
    engine: AsyncGraphEngine,
    subject_id: Annotated[str, Meta(description="The id of a node, an edge or an advice.")],
    topic: Annotated[str | None, Meta(description="What is to be judged.")] = None,
    actor: str | None = None,
    **writing: Unpack[Writing],
) -> FeedbackThread:
    """Open a thread to collect judgements on an entity or an advice.

    feedback.summary shows whether it has one already.
    """
    return await engine.feedback.open(subject_id, topic, actor=actor, **writing)


@tool("feedback.record", "adds", _ADDING, "Judgement")
async def record(
    engine: AsyncGraphEngine,
    thread_id: str,
    verdict: Annotated[str, Meta(description="One word, such as agree or disagree.")],
    comment: str | None = None,
    score: Annotated[float | None, Meta(description="From 0 (bad) to 1 (good).")] = None,
    actor: str | None = None,
    **writing: Unpack[Writing],
) -> Judgement:
    """Add a judgement to an open thread."""
    return await engine.feedback.record(
        thread_id, verdict, comment, score=score, actor=actor, **writing
    )


@tool("feedback.resolve", "changes", "node:read node:update", "FeedbackThread")
async def resolve(
    engine: AsyncGraphEngine,
    thread_id: str,
    outcome: Annotated[str, Meta(description="One word, such as upheld or overturned.")],
    rationale: str | None = None,
    actor: str | None = None,
    **writing: Unpack[Writing],
) -> FeedbackThread:
    """Close a thread with its outcome. It takes no more judgements, and no journey moves."""
    return await engine.feedback.resolve(thread_id, outcome, rationale, actor=actor, **writing)


@tool("feedback.summary", "reads", "node:read")
async def summary(
    engine: AsyncGraphEngine,
    thread_id: str | None = None,
    subject_id: str | None = None,
    limit: Limit = PAGE_ITEMS,
    page_token: Token = None,
) -> Map:
    """Read one thread, or all those on a subject: the count of each verdict, the mean score, and
    the judgements.
    """
    found = await engine.feedback.summary(thread_id, subject_id=subject_id)
    page = page_of(limit, page_token, threads=found.threads, judgements=found.judgements)
    return page | {"verdicts": found.verdicts, "mean_score": found.mean_score}
