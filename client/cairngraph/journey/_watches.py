"""An instance's events as they happen, for each kind of engine."""

from collections.abc import Awaitable, Callable, Generator
from typing import Any, Self

from cairngraph._calls.effects import Steps
from cairngraph.journey._calls.events import Watcher
from cairngraph.journey._results import JourneyEvent


class _Watch:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    @property
    def cursor(self) -> str | None:
        """The place after all that has been handed out, from which another watch can go on."""
        return self._watcher.cursor

    def close(self) -> None:
        """End the iteration, even one that is waiting in another thread or task."""
        self._watcher.close()


class JourneyWatch(_Watch):
    """An iterator of `JourneyEvent`s, for one thread at a time. `with` closes it."""

    def __init__(
        self, watcher: Watcher, run: Callable[[Steps[Any]], Any], timeout_seconds: float | None
    ) -> None:
        super().__init__(watcher)
        self._run = run
        run(watcher.open(timeout_seconds))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> JourneyEvent:
        event: JourneyEvent | None = self._run(self._watcher.next_event())
        if event is None:
            raise StopIteration
        return event

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncJourneyWatch(_Watch):
    """An async iterator of `JourneyEvent`s, for one task at a time. `async with` closes it.

    It starts when it is awaited, entered or iterated. A wait that is cancelled loses no event.
    """

    def __init__(
        self,
        watcher: Watcher,
        run: Callable[[Steps[Any]], Awaitable[Any]],
        timeout_seconds: float | None,
    ) -> None:
        super().__init__(watcher)
        self._run = run
        self._timeout_seconds = timeout_seconds
        self._started = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> JourneyEvent:
        await self
        event: JourneyEvent | None = await self._run(self._watcher.next_event())
        if event is None:
            raise StopAsyncIteration
        return event

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        if not self._started:
            await self._run(self._watcher.open(self._timeout_seconds))
            self._started = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
