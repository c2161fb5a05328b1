"""A language model's advice on journeys. It is recorded, and moves nothing."""

import asyncio
import contextlib
import functools
import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Final, Literal, TypeAlias

from cairngraph import telemetry
from cairngraph._async_engine import AsyncGraphEngine, AsyncTransaction
from cairngraph._calls import arguments
from cairngraph._engine import GraphEngine
from cairngraph._twins import as_async
from cairngraph.errors import (
    CairnGraphError,
    Conflict,
    FailedPrecondition,
    InvalidArgument,
    LeaseLost,
    OutcomeUnknown,
    Overloaded,
    Unavailable,
)
from cairngraph.genai._provider import Provider, require_provider
from cairngraph.journey import _briefing
from cairngraph.journey._engines import AsyncJourneyEngine, JourneyEngine
from cairngraph.journey._results import Advice, JourneyInstance, Step

__all__ = ["OVERRIDE_RATE_QUERY", "JourneyAIAdvisor"]

logger = logging.getLogger("cairngraph.journey")

Patterns: TypeAlias = Iterable[Any] | None
PatternSource: TypeAlias = Patterns | Callable[[JourneyInstance], Patterns | Awaitable[Patterns]]

OVERRIDE_RATE_QUERY: Final = """\
MATCH (ji:JourneyInstance)-[a:AI_ADVISED]->()
OPTIONAL MATCH (ji)-[:HITL_TASK]->(t:HITLTask {status: 'resolved', advice_id: a.id})
WITH ji, a, t, CASE
       WHEN t.to_stage = a.recommended THEN false
       WHEN t.decision = 'reject' THEN true
       ELSE t.to_stage IS NOT NULL AND t.stage = a.stage
            AND (a.action_type = 'hold' OR a.recommended <> a.stage)
     END AS overridden
WITH ji.journey_type AS jtype,
     count(DISTINCT a) AS ai_calls,
     count(DISTINCT t.advice_id) AS judged,
     count(DISTINCT CASE WHEN overridden THEN t.advice_id END) AS overrides
RETURN jtype, ai_calls, judged, overrides, round(100.0 * overrides / ai_calls, 1) AS override_pct
ORDER BY override_pct DESC, jtype"""

_ATTEMPTS: Final = 3  # at an instance that keeps moving on
_REASONING_MAX_BYTES: Final = 4000
_OUTAGES: Final = (Unavailable, Overloaded, OutcomeUnknown)
_RENEWALS_PER_LEASE: Final = 3
_WAIT_SECONDS: Final = 1  # and so how soon an idle advisor sees that it should stop


@dataclass
class Recommendation:
    """What should happen to the journey next."""

    reasoning: str
    action_type: Literal["advance", "hold", "escalate"]
    recommended: str
    confidence: float


class JourneyAIAdvisor:
    """Asks a model what an instance should do next, and appends the answer as AI_ADVISED.

    Its key needs `journey:read` and `journey:advise`, with which no instance can be moved.

    Args:
        journey_engine: Blocking or async. The methods are async either way.
        provider: A `cairngraph.genai.Provider`, or its first argument.
        instructions: Added to the system prompt, such as a policy to apply.
        actor: Who the audit trail says gave the advice.
    """

    def __init__(
        self,
        journey_engine: JourneyEngine | AsyncJourneyEngine,
        provider: Provider | str | None = None,
        *,
        instructions: str = "",
        actor: str = "ai-advisor",
    ) -> None:
        engine = getattr(journey_engine, "engine", None)
        if not isinstance(engine, GraphEngine | AsyncGraphEngine):
            raise InvalidArgument(
                "an advisor needs a JourneyEngine, and not one made from a transaction",
                field="journey_engine",
            )
        self._engine = engine
        self._provider = require_provider(provider)
        self._instructions = arguments.text(instructions, "instructions")
        self._actor = arguments.text(actor, "actor")

    async def advise(
        self,
        instance_id: str,
        few_shot_patterns: Patterns = None,
        *,
        facts: Mapping[str, Any] | None = None,
    ) -> Advice:
        """Record and return advice on an instance, from its state and its own trail.

        If the instance moves on while the model thinks, the model is asked again.

        Args:
            few_shot_patterns: What became of other instances, such as the rows of a query.
            facts: Anything else that the model should know about this one.
        """
        system = _briefing.system_prompt(self._instructions, few_shot_patterns)
        async with as_async(self._engine) as engine:
            journeys = AsyncJourneyEngine(engine)
            for _ in range(_ATTEMPTS):
                instance = await journeys.status(instance_id)
                record = await self._consult(journeys, instance, system, facts)
                if advice := await engine.transact(
                    functools.partial(_unless_moved, instance, record)
                ):
                    return advice
        raise Conflict(
            f"journey {instance_id!r} moved on {_ATTEMPTS} times while it was being advised",
            entity_id=instance_id,
        )

    async def work(
        self,
        journey_type: str | None = None,
        few_shot_patterns: PatternSource = None,
        *,
        lease_seconds: float = 30,
        stop: asyncio.Event | None = None,
        until_idle: bool = False,
    ) -> int:
        """Advise on entries to stages that have `advise=True`, and return how much was recorded.

        It claims their dispatches from the outbox, one at a time, so any number of advisors may
        run. One that fails stays there. The loop outlasts outages, and ends when `stop` is set or,
        with `until_idle`, when no dispatch is ready.

        Args:
            few_shot_patterns: As in `advise`, or a function from an instance to them.
        """
        patterns = few_shot_patterns
        if not callable(patterns):
            patterns = _briefing.as_list(patterns)  # it is read many times
        recorded = 0
        async with as_async(self._engine) as engine:
            journeys = AsyncJourneyEngine(engine)
            while not (stop and stop.is_set()):
                try:
                    step = await journeys.claim_step(
                        journey_type,
                        kind="advice",
                        lease_seconds=lease_seconds,
                        wait_seconds=0 if until_idle else _WAIT_SECONDS,
                        actor=self._actor,
                    )
                    if step:
                        recorded += await self._dispatch(journeys, step, patterns)
                    elif until_idle:
                        break
                except LeaseLost as lost:
                    logger.warning("advice came too late: %s", lost)
                except _OUTAGES as outage:
                    if until_idle:
                        raise
                    logger.warning("the store cannot be reached: %s", outage)
        return recorded

    async def _dispatch(
        self, journeys: AsyncJourneyEngine, step: Step, source: PatternSource
    ) -> bool:
        async with _renewing(journeys, step):
            try:
                with telemetry.handling("advice", step.stage):
                    system = _briefing.system_prompt(self._instructions, await _fetch(source, step))
                    record = await self._consult(journeys, step.instance, system, None, step.stage)
                    await record(journeys, step)
            except (LeaseLost, OutcomeUnknown):
                raise  # the attempt may be over, and failing it would say something untrue
            except Exception as error:
                expected = isinstance(error, CairnGraphError)
                logger.warning("%r failed: %s", step, error, exc_info=None if expected else error)
                await journeys.fail_step(step, error, actor=self._actor)
                return False
        return True

    async def _consult(
        self,
        journeys: AsyncJourneyEngine,
        instance: JourneyInstance,
        system: str,
        facts: Mapping[str, Any] | None,
        stage: str | None = None,
    ) -> "_Record":
        """Ask about `stage`, or else all that hold a token, and return how to record the answer."""
        if not instance.active:
            raise FailedPrecondition(
                f"journey {instance.instance_id!r} is {instance.status}, so it needs no advice",
                entity_id=instance.instance_id,
            )
        here = [stage] if stage in instance.active else list(instance.active)
        onward = [to for name in here for to in instance.active[name].allowed_transitions]
        prompt = await _briefing.describe(journeys, instance, here, facts)
        reply = await self._provider.generate(
            prompt,
            system=system,
            output=Recommendation,
            check=functools.partial(_check, here, onward),
            simple=False,
        )
        said = reply.output
        return lambda journeys, step: journeys.record_advice(
            instance.instance_id,
            said.action_type,
            said.recommended,
            said.reasoning,
            said.confidence,
            reply.model,
            step=step,
            actor=self._actor,
        )


_Record: TypeAlias = Callable[[AsyncJourneyEngine, Step | None], Awaitable[Advice]]


def _check(here: list[str], onward: list[str], said: Recommendation) -> None:
    allowed = {"advance": onward, "hold": here, "escalate": here + onward}[said.action_type]
    if said.recommended not in allowed:
        raise ValueError(f"With {said.action_type}, `recommended` must be one of {allowed}.")
    if not 0 <= said.confidence <= 1:
        raise ValueError("`confidence` must be from 0 to 1.")
    if not 0 < len(said.reasoning.strip().encode()) <= _REASONING_MAX_BYTES:
        raise ValueError("`reasoning` must be a few sentences.")


async def _unless_moved(
    asked: JourneyInstance, record: _Record, tx: AsyncTransaction
) -> Advice | None:
    def visits(instance: JourneyInstance) -> dict[str, int]:
        return {name: visit.entered_at for name, visit in instance.active.items()}

    journeys = AsyncJourneyEngine(tx)
    if visits(await journeys.status(asked.instance_id)) != visits(asked):
        return None
    return await record(journeys, None)


async def _fetch(source: PatternSource, step: Step) -> Patterns:
    if not callable(source):
        return source
    patterns = await asyncio.to_thread(source, step.instance)  # it may use a blocking engine
    return await patterns if inspect.isawaitable(patterns) else patterns


@contextlib.asynccontextmanager
async def _renewing(journeys: AsyncJourneyEngine, step: Step) -> AsyncIterator[None]:
    async def keep_alive() -> None:
        with contextlib.suppress(CairnGraphError):  # the advisor hears of it when it records
            while True:
                await asyncio.sleep(step.lease_seconds / _RENEWALS_PER_LEASE)
                with contextlib.suppress(*_OUTAGES):
                    await journeys.renew_step(step, timeout_seconds=step.lease_seconds)

    task = asyncio.create_task(keep_alive())
    try:
        yield
    finally:
        task.cancel()
