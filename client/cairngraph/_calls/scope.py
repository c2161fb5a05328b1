"""Where an operation runs: on its own, or inside a transaction."""

import enum
import itertools
import os
from collections.abc import Mapping
from dataclasses import dataclass

from cairngraph._calls import arguments
from cairngraph._calls.arguments import AsOf
from cairngraph._calls.delivery import Delivery, Retries
from cairngraph._calls.effects import Steps
from cairngraph._transport.routers import Router, Routers
from cairngraph._transport.session import Attempt
from cairngraph.errors import (
    CairnGraphError,
    Conflict,
    FailedPrecondition,
    InvalidArgument,
    OutcomeUnknown,
    Unavailable,
    VersionConflict,
)
from cairngraph.v1.options_pb2 import ReadOptions, WriteOptions
from cairngraph.v1.session_service_pb2 import Call, Reply


class Phase(enum.Enum):
    OPEN = "is open"
    COMMITTING = "has been asked to commit"
    COMMITTED = "has committed"
    ABORTED = "has been rolled back"


@dataclass
class TransactionState:
    """What the client knows of a transaction.

    Attributes:
        doom: Why it must not commit, even if its caller swallowed that error.
    """

    transaction_id: str
    router: Router
    phase: Phase = Phase.OPEN
    doom: CairnGraphError | None = None
    commit_timestamp: int | None = None

    def require_open(self) -> None:
        if self.phase is not Phase.OPEN:
            raise FailedPrecondition(f"the transaction {self.phase.value}; begin another")
        if self.doom is not None:
            raise Conflict(f"the transaction cannot go on after an earlier error: {self.doom}")


@dataclass(frozen=True)
class Scope:
    """What the calls of an engine, or of a transaction, have in common."""

    routers: Routers
    timeout_seconds: float
    transaction: TransactionState | None = None

    def timeout(self, timeout_seconds: float | None) -> float:
        if timeout_seconds is None:
            return self.timeout_seconds
        return arguments.timeout(timeout_seconds)

    def delivery(self, call: Call, timeout_seconds: float | None) -> Delivery:
        retries = Retries(self.routers, self.timeout(timeout_seconds))
        return Delivery(call, retries, self.transaction.router if self.transaction else None)

    def read(
        self, call: Call, options: ReadOptions, as_of: AsOf, timeout_seconds: float | None
    ) -> Steps[list[Reply]]:
        """Make the read `call`, whose request holds `options`, and return its reply's parts."""
        delivery = self.delivery(call, timeout_seconds)
        self.choose_snapshot(options, as_of)
        return (yield from self.deliver(delivery)).replies

    def choose_snapshot(self, options: ReadOptions, as_of: AsOf) -> None:
        if self.transaction is not None:
            if as_of is not None:
                raise InvalidArgument(
                    "a transaction reads its own snapshot; use as_of on the engine", field="as_of"
                )
            options.transaction_id = self.transaction.transaction_id
        elif as_of is not None:
            options.as_of = arguments.timestamp(as_of)

    def write(
        self,
        call: Call,
        options: WriteOptions,
        agent_metadata: Mapping[str, object] | None,
        request_id: str | None,
        timeout_seconds: float | None,
    ) -> Steps[Reply]:
        """Make the write `call`, whose request holds `options`, and return its reply."""
        delivery = self.writing(call, options, agent_metadata, request_id, timeout_seconds)
        return (yield from self.deliver(delivery)).replies[0]

    def writing(
        self,
        call: Call,
        options: WriteOptions,
        agent_metadata: Mapping[str, object] | None,
        request_id: str | None,
        timeout_seconds: float | None,
    ) -> Delivery:
        if request_id is None:
            options.request_id = new_request_id()
        elif arguments.text(request_id, "request_id"):
            options.request_id = request_id
        else:
            raise InvalidArgument("request_id must not be empty", field="request_id")
        if agent_metadata is not None:
            arguments.fill_map(agent_metadata, options.agent_metadata, "agent_metadata")
        delivery = self.delivery(call, timeout_seconds)
        delivery.write = options
        if self.transaction is not None:
            options.transaction_id = self.transaction.transaction_id
        return delivery

    def deliver(self, delivery: Delivery) -> Steps[Attempt]:
        if self.transaction is None:
            return delivery.run()
        return _run_inside(self.transaction, delivery)


def _run_inside(transaction: TransactionState, delivery: Delivery) -> Steps[Attempt]:
    transaction.require_open()
    try:
        return (yield from delivery.run())
    except VersionConflict:
        raise
    except Conflict as conflict:
        transaction.doom = conflict
        raise
    except OutcomeUnknown:
        # The router may or may not hold this write. Never committing makes the outcome known.
        transaction.doom = Unavailable("a write went unanswered, so the transaction cannot commit")
        raise transaction.doom from None
    except BaseException as error:
        if delivery.write is not None and not isinstance(error, Exception):
            transaction.doom = Unavailable("a write was interrupted before it was answered")
        raise


def new_request_id() -> str:
    return _request_ids.take()


class _RequestIds:
    """Ids that are unique among all processes, at less than the cost of a system call each."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._prefix = os.urandom(12).hex()
        self._counter = itertools.count()

    def take(self) -> str:
        return f"{self._prefix}-{next(self._counter):x}"


_request_ids = _RequestIds()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_request_ids.restart)
