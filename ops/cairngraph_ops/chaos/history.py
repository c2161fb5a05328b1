"""What clients asked for, when, and what they were told."""

import enum
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Final, Generic, TypeVar

from cairngraph import errors

Action = TypeVar("Action")

NEVER: Final = 2**62  # later than every time in a history

# What a fault may cause in any call. Each promises that nothing was written.
_REFUSALS: Final = (errors.Conflict, errors.Unavailable, errors.Overloaded)


class Outcome(enum.Enum):
    OK = "ok"
    FAILED = "failed"  # it did not take effect, and never will
    UNKNOWN = "unknown"  # it may take effect at any time after its start


@dataclass(slots=True)
class Operation(Generic[Action]):
    """One call or one transaction. Its `action` holds both what was asked and what was seen."""

    action: Action
    start_ns: int
    end_ns: int = NEVER
    outcome: Outcome = Outcome.UNKNOWN
    error: str = ""
    surprising: bool = False  # no fault excuses the error

    @property
    def ok(self) -> bool:
        return self.outcome is Outcome.OK

    @property
    def failed(self) -> bool:
        return self.outcome is Outcome.FAILED

    def __str__(self) -> str:
        end = "" if self.end_ns == NEVER else f"{self.end_ns / 1e9:.6f}"
        return f"{self.action} [{self.start_ns / 1e9:.6f}..{end} s, {self.outcome.value}]"


@dataclass(frozen=True, slots=True)
class Anomaly:
    """Something that a strictly serializable, durable store cannot do."""

    kind: str
    detail: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.detail}"


class Stopwatch:
    """Time since a run began. No two readings are equal, even on a clock that stands still."""

    def __init__(self, monotonic_ns: Callable[[], int]) -> None:
        self._monotonic_ns = monotonic_ns
        self._origin_ns = monotonic_ns()
        self._last_ns = 0

    def now_ns(self) -> int:
        self._last_ns = max(self._last_ns + 1, self._monotonic_ns() - self._origin_ns)
        return self._last_ns


class History(Generic[Action]):
    """The operations of one workload, in the order in which they started."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self.operations: list[Operation[Action]] = []

    @contextmanager
    def record(
        self, action: Action, *expected: type[errors.CairnGraphError]
    ) -> Iterator[Operation[Action]]:
        """Time the block, which performs `action`, and turn its error into an outcome.

        `expected` are the errors that the action may meet even where there is no fault.
        """
        operation = Operation(action, self._stopwatch.now_ns())
        self.operations.append(operation)
        try:
            yield operation
        except errors.CairnGraphError as error:
            operation.error = f"{type(error).__name__}: {error}"
            operation.surprising = not isinstance(
                error, (errors.OutcomeUnknown, *_REFUSALS, *expected)
            )
            if not isinstance(error, errors.OutcomeUnknown | errors.Internal):
                operation.outcome = Outcome.FAILED
        else:
            operation.outcome = Outcome.OK
        operation.end_ns = self._stopwatch.now_ns()
