"""The loop that claims steps, keeps each lease alive while a handler works, and reports the end."""

import asyncio
import functools
import inspect
import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, Final, TypeAlias

from cairngraph._calls import transactions
from cairngraph._calls.effects import Invoke, Steps
from cairngraph._calls.scope import Scope
from cairngraph.errors import (
    CairnGraphError,
    InvalidArgument,
    LeaseLost,
    OutcomeUnknown,
    Overloaded,
    Unavailable,
)
from cairngraph.journey._calls import outbox
from cairngraph.journey._results import Completion, Step
from cairngraph.telemetry import handling

logger = logging.getLogger("cairngraph.journey")

_OUTAGES: Final = (Unavailable, Overloaded, OutcomeUnknown)
_RENEWALS_PER_LEASE: Final = 3
_WAIT_SECONDS: Final = 1  # and so how soon an idle worker sees that it should stop


@dataclass(frozen=True)
class StepResult:
    """What a handler returns when its output alone is not enough. See `complete_step`.

    Attributes:
        writes: Called with a transaction. What it writes commits with the output, or not at all,
            and the guards see it. After a conflict it is called again.
    """

    output: Mapping[str, Any] | None = None
    _: KW_ONLY
    to_stage: str | None = None
    context: Mapping[str, Any] | None = None
    shared_state: Mapping[str, Any] | None = None
    share_as: str | None = None
    notes: str | None = None
    writes: Callable[[Any], object] | None = None


class StepFailed(Exception):
    """A handler raises this when another attempt would fail too."""


class StepRejected(Exception):
    """A handler raises this to refuse its input, and take the stage's `on_rejection`."""


Returned: TypeAlias = StepResult | Mapping[str, Any] | None


class _Unaccepted(Exception):
    """Rolls back the writes that came with an output that broke its schema."""


@dataclass(frozen=True)
class Worker:
    """One loop. Its last four fields are all that differs between the two kinds of engine.

    Attributes:
        run: Drives an operation.
        transaction: Returns the user's view of an open transaction.
        renewing: Renews a lease in the background, for the length of a `with` block.
        settled: Makes what a user's function returned fit to be the result of an `Invoke`.
    """

    scope: Scope
    handlers: Mapping[str, Callable[[Step], Any]]
    journey_type: str | None
    instance_id: str | None
    lease_seconds: float
    actor: str | None
    run: Callable[[Steps[Any]], Any]
    transaction: Callable[[Scope], object]
    renewing: Callable[["Worker", Step], AbstractContextManager[None]]
    settled: Callable[[Any], Any]

    def work(self, stop: threading.Event | asyncio.Event | None, until_idle: bool) -> Steps[int]:
        self._check()
        attempts = 0
        while not (stop and stop.is_set()):
            try:
                step = yield from outbox.claim_step(
                    self.scope,
                    self.journey_type,
                    list(self.handlers),
                    instance_id=self.instance_id,
                    lease_seconds=self.lease_seconds,
                    wait_seconds=0 if until_idle else _WAIT_SECONDS,
                    actor=self.actor,
                )
                if step:
                    attempts += 1
                    yield from self._attempt(step)
                elif until_idle:
                    break
            except LeaseLost as lost:
                logger.warning("%r came to nothing: %s", step, lost)
            except _OUTAGES as outage:
                if until_idle:
                    raise
                logger.warning("the store cannot be reached: %s", outage)
        return attempts

    def _check(self) -> None:
        functions = self.handlers.values() if isinstance(self.handlers, Mapping) else ()
        if not (functions and all(map(callable, functions))):
            message = "handlers must be a dict from the names of stages to functions"
            raise InvalidArgument(message, field="handlers")
        if self.scope.transaction is not None:
            raise InvalidArgument("a worker needs an engine, not a transaction", field="engine")

    def _attempt(self, step: Step) -> Steps[None]:
        with self.renewing(self, step):
            try:
                with handling("step", step.stage):
                    returned = yield self._invoke(self.handlers[step.stage], step)
                result = returned if isinstance(returned, StepResult) else StepResult(returned)
                completion = yield from self._finish(step, result)
            except (LeaseLost, OutcomeUnknown):
                raise  # the attempt may be over, and failing it would say something untrue
            except Exception as error:
                meant = isinstance(error, StepFailed | StepRejected)
                logger.warning("%r failed: %s", step, error, exc_info=None if meant else error)
                yield from outbox.fail_step(
                    self.scope,
                    step,
                    str(error) if meant else error,
                    permanent=isinstance(error, StepFailed),
                    reject=isinstance(error, StepRejected),
                    actor=self.actor,
                )
            else:
                if completion.problem:
                    logger.warning("%r did not move on: %s", step, completion.problem)

    def _finish(self, step: Step, result: StepResult) -> Steps[Completion]:
        complete = functools.partial(
            outbox.complete_step,
            step=step,
            output=result.output,
            to_stage=result.to_stage,
            context=result.context,
            shared_state=result.shared_state,
            share_as=result.share_as,
            notes=result.notes,
            actor=self.actor,
        )

        def together(writes: Callable[[Any], object], inner: Scope) -> Steps[Completion]:
            yield self._invoke(writes, self.transaction(inner))
            completion = yield from complete(inner)
            if not completion.accepted:
                raise _Unaccepted
            return completion

        if writes := result.writes:
            with suppress(_Unaccepted):
                completion: Completion = yield from transactions.transact(
                    self.scope, lambda inner: self.run(together(writes, inner)), None, None
                )
                return completion
        return (yield from complete(self.scope))

    def _invoke(self, function: Callable[[Any], Any], argument: object) -> Invoke:
        return Invoke(lambda: self.settled(function(argument)))

    def renew(self, step: Step) -> Steps[bool]:
        """Return whether the lease is still worth renewing."""
        try:
            yield from outbox.renew_step(self.scope, step, timeout_seconds=step.lease_seconds)
        except CairnGraphError as error:  # the handler hears of it when it completes
            return isinstance(error, _OUTAGES)
        return True


@contextmanager
def renewing_in_thread(worker: Worker, step: Step) -> Iterator[None]:
    done = threading.Event()

    def keep_alive() -> None:
        while not done.wait(step.lease_seconds / _RENEWALS_PER_LEASE):
            if not worker.run(worker.renew(step)):
                return

    threading.Thread(target=keep_alive, name="cairngraph-lease", daemon=True).start()
    try:
        yield
    finally:
        done.set()


@contextmanager
def renewing_in_task(worker: Worker, step: Step) -> Iterator[None]:
    async def keep_alive() -> None:
        while True:
            await asyncio.sleep(step.lease_seconds / _RENEWALS_PER_LEASE)
            if not await worker.run(worker.renew(step)):
                return

    task = asyncio.create_task(keep_alive())
    try:
        yield
    finally:
        task.cancel()


def refuse_coroutine(returned: Any) -> Any:
    if inspect.iscoroutine(returned):
        returned.close()
        raise InvalidArgument("an async function needs AsyncJourneyEngine", field="handlers")
    return returned


async def await_if_needed(returned: Any) -> Any:
    return await returned if inspect.isawaitable(returned) else returned
