"""The result of one run, and the clock that trials share."""

import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from cairngraph_ops.bench.processes import BenchError

Request = TypeVar("Request")
Answer = TypeVar("Answer")


class WrongAnswer(BenchError):
    """A system's answer differs from the one computed from the data."""


@dataclass(frozen=True)
class Sample:
    value: float  # in the row's unit
    recall: float | None = None


@dataclass(frozen=True)
class Timing:
    seconds: list[float]  # of each request

    @property
    def median_milliseconds(self) -> float:
        return 1000 * statistics.median(self.seconds)

    @property
    def per_second(self) -> float:
        return len(self.seconds) / sum(self.seconds)


def time_each(
    ask: Callable[[Request], Answer], requests: Iterable[Request]
) -> tuple[list[Answer], Timing]:
    """Sends one request at a time."""
    answers, seconds = [], []
    for request in requests:
        started = time.perf_counter()
        answer = ask(request)
        seconds.append(time.perf_counter() - started)
        answers.append(answer)
    return answers, Timing(seconds)


def expect(what: str, got: object, expected: object) -> None:
    if got != expected:
        raise WrongAnswer(f"{what}: got {got!r:.200}, expected {expected!r:.200}")
