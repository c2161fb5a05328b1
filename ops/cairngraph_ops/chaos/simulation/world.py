"""What all the machines of one run share, and the record of what happened in it."""

import logging
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from random import Random
from traceback import format_exception
from typing import Any, Final, TypeVar

from cairngraph_ops.chaos.history import Anomaly
from cairngraph_ops.chaos.simulation.client import sdk_on_virtual_time
from cairngraph_ops.chaos.simulation.loop import Loop, Process
from cairngraph_ops.chaos.simulation.network import Network

T = TypeVar("T")

_LOGGERS: Final = ("cairngraph_core", "cairngraph_node", "cairngraph_router")


class World:
    def __init__(self, seed: int) -> None:
        self.random = Random(seed)
        self.reached: Counter[str] = Counter()  # how often each rare thing happened
        self.story: list[str] = []  # the faults, and what the servers logged
        self.anomalies: list[Anomaly] = []
        self.loop = Loop(self.report_bug)
        self.network = Network(self.random, self.reached)
        self.operator = Process(self.loop, "operator")  # owns what no crash may stop

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        with sdk_on_virtual_time(self.loop, self.random), _logging_to(self._on_log):
            return self.loop.run(main)

    def note(self, event: str) -> None:
        self.story.append(f"{self.loop.now:9.4f}  {event}")

    def report(self, kind: str, detail: str) -> None:
        self.anomalies.append(Anomaly(kind, detail))
        self.note(f"ANOMALY: {kind}")

    def report_bug(self, what: str, error: BaseException | None) -> None:
        self.report("bug", "\n".join([what, "".join(format_exception(error)) if error else ""]))

    def _on_log(self, record: logging.LogRecord) -> None:
        process = Process.current()
        if process and process.alive:
            event = f"{process.name}: {record.getMessage()}"
            self.note(event)
            if record.exc_info:  # only what was not meant to happen is logged with its stack
                self.report_bug(event, record.exc_info[1])


class _Handler(logging.Handler):
    def __init__(self, take: Callable[[logging.LogRecord], None]) -> None:
        super().__init__()
        self._take = take

    def emit(self, record: logging.LogRecord) -> None:
        self._take(record)


@contextmanager
def _logging_to(take: Callable[[logging.LogRecord], None]) -> Iterator[None]:
    handler = _Handler(take)
    before = [(each, each.level, each.propagate) for each in map(logging.getLogger, _LOGGERS)]
    for logger, _, _ in before:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
    try:
        yield
    finally:
        for logger, level, propagate in before:
            logger.removeHandler(handler)
            logger.setLevel(level)
            logger.propagate = propagate
