"""An event loop on virtual time, shared by processes that can each be paused or killed."""

import asyncio
import heapq
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from typing import Any, Final, TypeVar

T = TypeVar("T")

_TURN_SECONDS: Final = 20e-6  # so that timers fire even while some callback is always ready
_STEPS_MAX: Final = 5_000_000

_PROCESS: Final[ContextVar["Process | None"]] = ContextVar("process", default=None)


class Stuck(Exception):
    """The run will never end: nothing is left to happen, or something spins."""


class Fuse:
    """Does something once, after a number of steps."""

    def __init__(self, steps: int, action: Callable[[], object]) -> None:
        self._steps = steps
        self._action = action

    @property
    def has_blown(self) -> bool:
        return self._steps < 0

    def burn(self) -> None:
        self._steps -= 1
        if self._steps == -1:
            self._action()


class Process:
    """Owns every task and callback that descends from one started in its `context`."""

    def __init__(self, loop: "Loop", name: str) -> None:
        self.name = name
        self.alive = True
        self.running = True  # alive, and not paused
        self.fuse: Fuse | None = None  # burns before each of its callbacks
        self.held: list[_Step] = []  # fell due while it was paused
        self.context = Context()
        self.context.run(_PROCESS.set, self)
        self._loop = loop

    @staticmethod
    def current() -> "Process | None":
        return _PROCESS.get()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        return self._loop.create_task(work, context=self.context.copy())

    def after(self, seconds: float, callback: Callable[..., object], *args: object) -> None:
        self._loop.call_later(seconds, callback, *args, context=self.context)

    def pause(self) -> None:
        self.running = False

    def resume(self) -> None:
        self.running = self.alive
        self._loop.ready += self.held
        self.held = []

    def kill(self) -> None:
        """Run nothing of it again: not even a `finally`."""
        self.alive = self.running = False


class _Step:
    """Stands in for asyncio's handles, which only asyncio's own loops can run."""

    __slots__ = ("args", "callback", "context")

    def __init__(
        self, callback: Callable[..., object], args: tuple[object, ...], context: Context | None
    ) -> None:
        self.callback: Callable[..., object] | None = callback
        self.args = args
        self.context = copy_context() if context is None else context

    def cancel(self) -> None:
        self.callback = None


class Loop:
    """The part of `asyncio.AbstractEventLoop` that tasks, futures, locks and timeouts use."""

    def __init__(self, on_error: Callable[[str, BaseException | None], None]) -> None:
        self.now = 0.0
        self.steps = 0
        self.ready: deque[_Step] = deque()
        self._on_error = on_error
        self._timers: list[tuple[float, int, _Step]] = []
        self._timers_made = 0
        # Held so that the garbage collector, whose timing no seed decides, never unwinds one.
        self._tasks: list[asyncio.Task[Any]] = []
        self._as_asyncio: Any = self

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        """Run `main` to its end, and discard whatever else is running. A loop runs once."""
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(self._as_asyncio)
        try:
            task = self.create_task(main, context=Context())
            while not task.done():
                self._turn()
            return task.result()
        finally:
            self._discard_tasks()
            asyncio._set_running_loop(outer)

    def _turn(self) -> None:
        ready, timers = self.ready, self._timers
        self.now += _TURN_SECONDS
        if not ready:
            if not timers:
                raise Stuck("every task waits for another")
            self.now = max(self.now, timers[0][0])
        while timers and timers[0][0] <= self.now:
            ready.append(heapq.heappop(timers)[2])
        for _ in range(len(ready)):
            step = ready.popleft()
            if step.callback is None:
                continue
            if process := step.context.get(_PROCESS):
                if process.fuse:
                    process.fuse.burn()
                if not process.running:
                    process.held.append(step)
                    continue
            self.steps += 1
            try:
                step.context.run(step.callback, *step.args)
            except Exception as error:
                if not process or process.alive:
                    self._on_error("a callback failed", error)
        if self.steps > _STEPS_MAX:
            raise Stuck(f"the run is not over after {_STEPS_MAX:,} steps")

    def _discard_tasks(self) -> None:
        while self._tasks:  # to which a `finally` may add
            task = self._tasks.pop()
            work: Any = task.get_coro()
            while not task.done() and work.cr_frame is not None:
                with suppress(BaseException):  # a `finally` that waits is closed in its turn
                    work.close()
        self.ready.clear()
        self._timers.clear()

    def time(self) -> float:
        return self.now

    def call_soon(
        self, callback: Callable[..., object], *args: object, context: Context | None = None
    ) -> _Step:
        self.ready.append(step := _Step(callback, args, context))
        return step

    def call_later(
        self,
        delay: float,
        callback: Callable[..., object],
        *args: object,
        context: Context | None = None,
    ) -> _Step:
        return self.call_at(self.now + delay, callback, *args, context=context)

    def call_at(
        self,
        when: float,
        callback: Callable[..., object],
        *args: object,
        context: Context | None = None,
    ) -> _Step:
        self._timers_made += 1
        step = _Step(callback, args, context)
        heapq.heappush(self._timers, (when, self._timers_made, step))
        return step

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self._as_asyncio)

    def create_task(
        self,
        work: Coroutine[Any, Any, T],
        *,
        name: str | None = None,
        context: Context | None = None,
    ) -> asyncio.Task[T]:
        self._tasks.append(task := asyncio.Task(work, loop=self._as_asyncio, context=context))
        return task

    def get_debug(self) -> bool:
        return False

    def call_exception_handler(self, report: dict[str, Any]) -> None:
        """Ignore what asyncio says as it collects garbage, which happens at no fixed time."""
