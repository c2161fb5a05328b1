"""The blocking journey engine and its async twin. Both take their methods from `_calls`."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Mapping

from cairngraph._async_engine import AsyncGraphEngine, AsyncTransaction
from cairngraph._engine import GraphEngine, Transaction
from cairngraph._groups import _async, _blocking, _Group
from cairngraph.errors import InvalidArgument
from cairngraph.journey import _worker
from cairngraph.journey._calls import definitions, events, instances, outbox, tasks
from cairngraph.journey._results import Step
from cairngraph.journey._watches import AsyncJourneyWatch, JourneyWatch
from cairngraph.journey._worker import Returned, Worker


class JourneyEngine(_Group):
    """The journeys of an engine's tenant. It keeps no state, and threads may share it.

    Made from a transaction, its reads and writes are part of that transaction.
    """

    def __init__(self, engine: GraphEngine | Transaction) -> None:
        if not isinstance(engine, GraphEngine | Transaction):
            raise _mismatch(engine)
        super().__init__(engine._scope, engine._run)
        self.engine = engine

    define_journey = _blocking(definitions.define_journey)
    check_definition = _blocking(definitions.check_definition)
    get_definition = _blocking(definitions.get_definition)
    diff_definitions = _blocking(definitions.diff_definitions)
    list_definitions = _blocking(definitions.list_definitions)

    start = _blocking(instances.start)
    advance = _blocking(instances.advance)
    cancel = _blocking(instances.cancel)
    update_state = _blocking(instances.update_state)
    assess = _blocking(instances.assess)
    status = _blocking(instances.status)
    list_instances = _blocking(instances.list_instances)

    list_hitl = _blocking(tasks.list_hitl)
    get_hitl = _blocking(tasks.get_hitl)
    assign_hitl = _blocking(tasks.assign_hitl)
    claim_hitl = _blocking(tasks.claim_hitl)
    resolve_hitl = _blocking(tasks.resolve_hitl)

    claim_step = _blocking(outbox.claim_step)
    renew_step = _blocking(outbox.renew_step)
    complete_step = _blocking(outbox.complete_step)
    fail_step = _blocking(outbox.fail_step)
    retry_step = _blocking(outbox.retry_step)
    record_advice = _blocking(outbox.record_advice)
    replay_pending_ai_dispatches = _blocking(outbox.replay_pending_ai_dispatches)

    append_event = _blocking(events.append_event)
    list_events = _blocking(events.list_events)

    def watch(
        self, instance_id: str, cursor: str | None = None, *, timeout_seconds: float | None = None
    ) -> JourneyWatch:
        """Return an instance's events, from the first or after `cursor`, until it has ended.

        The timeout bounds only the opening. From then on it reconnects for as long as that takes,
        and goes on where it was.
        """
        watcher = events.Watcher(self._scope, instance_id, cursor)
        return JourneyWatch(watcher, self._run, timeout_seconds)

    def work(
        self,
        handlers: Mapping[str, Callable[[Step], Returned]],
        journey_type: str | None = None,
        *,
        instance_id: str | None = None,
        lease_seconds: float = 30,
        actor: str | None = None,
        stop: threading.Event | None = None,
        until_idle: bool = False,
    ) -> int:
        """Claim the steps of the stages in `handlers`, one at a time, and return how many it tried.

        A handler returns its output or a `StepResult`, and the lease is renewed meanwhile. If it
        raises, the attempt fails. The loop outlasts outages, and ends when `stop` is set or, with
        `until_idle`, when no step is ready.
        """
        worker = Worker(
            self._scope,
            handlers,
            journey_type,
            instance_id,
            lease_seconds,
            actor,
            run=self._run,
            transaction=lambda scope: Transaction(scope, self.engine._transport),
            renewing=_worker.renewing_in_thread,
            settled=_worker.refuse_coroutine,
        )
        attempts: int = self._run(worker.work(stop, until_idle))
        return attempts


class AsyncJourneyEngine(_Group):
    """`JourneyEngine` for an `AsyncGraphEngine` or one of its transactions."""

    def __init__(self, engine: AsyncGraphEngine | AsyncTransaction) -> None:
        if not isinstance(engine, AsyncGraphEngine | AsyncTransaction):
            raise _mismatch(engine)
        super().__init__(engine._scope, engine._run)
        self.engine = engine

    define_journey = _async(definitions.define_journey)
    check_definition = _async(definitions.check_definition)
    get_definition = _async(definitions.get_definition)
    diff_definitions = _async(definitions.diff_definitions)
    list_definitions = _async(definitions.list_definitions)

    start = _async(instances.start)
    advance = _async(instances.advance)
    cancel = _async(instances.cancel)
    update_state = _async(instances.update_state)
    assess = _async(instances.assess)
    status = _async(instances.status)
    list_instances = _async(instances.list_instances)

    list_hitl = _async(tasks.list_hitl)
    get_hitl = _async(tasks.get_hitl)
    assign_hitl = _async(tasks.assign_hitl)
    claim_hitl = _async(tasks.claim_hitl)
    resolve_hitl = _async(tasks.resolve_hitl)

    claim_step = _async(outbox.claim_step)
    renew_step = _async(outbox.renew_step)
    complete_step = _async(outbox.complete_step)
    fail_step = _async(outbox.fail_step)
    retry_step = _async(outbox.retry_step)
    record_advice = _async(outbox.record_advice)
    replay_pending_ai_dispatches = _async(outbox.replay_pending_ai_dispatches)

    append_event = _async(events.append_event)
    list_events = _async(events.list_events)

    def watch(
        self, instance_id: str, cursor: str | None = None, *, timeout_seconds: float | None = None
    ) -> AsyncJourneyWatch:
        """As `JourneyEngine.watch`, for `async for`."""
        watcher = events.Watcher(self._scope, instance_id, cursor)
        return AsyncJourneyWatch(watcher, self._run, timeout_seconds)

    async def work(
        self,
        handlers: Mapping[str, Callable[[Step], Awaitable[Returned] | Returned]],
        journey_type: str | None = None,
        *,
        instance_id: str | None = None,
        lease_seconds: float = 30,
        actor: str | None = None,
        stop: asyncio.Event | None = None,
        until_idle: bool = False,
    ) -> int:
        """As `JourneyEngine.work`. A handler that blocks the loop stops its lease's renewal."""
        worker = Worker(
            self._scope,
            handlers,
            journey_type,
            instance_id,
            lease_seconds,
            actor,
            run=self._run,
            transaction=lambda scope: AsyncTransaction(scope, self.engine._transport),
            renewing=_worker.renewing_in_task,
            settled=_worker.await_if_needed,
        )
        attempts: int = await self._run(worker.work(stop, until_idle))
        return attempts


def _mismatch(engine: object) -> InvalidArgument:
    return InvalidArgument(
        "JourneyEngine takes a GraphEngine, and AsyncJourneyEngine an AsyncGraphEngine; "
        f"this is of type {type(engine).__name__}",
        field="engine",
    )
