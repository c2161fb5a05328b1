"""Changes as they commit, for each kind of engine."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator
from typing import Any, Self

from cairngraph._calls.changes import Follower
from cairngraph._calls.effects import Steps
from cairngraph._change_results import ChangeBatch, ChangeEvent, Consumer
from cairngraph.errors import FailedPrecondition


class _Stream:
    _follower: Follower | None = None

    def __init__(self) -> None:
        self._pending: deque[ChangeEvent] = deque()  # the rest of the batch that was taken last
        self._cursor = ""
        self._closed = False

    @property
    def cursor(self) -> str:
        """The place after all that has been handed out, from which another stream can go on."""
        return self._cursor if self._pending else self._started().cursor

    def close(self) -> None:
        """End the iteration, even one that is waiting in another thread or task."""
        self._closed = True
        if self._follower is not None:
            self._follower.close()

    def _started(self) -> Follower:
        if self._follower is None:
            raise FailedPrecondition("the stream has not begun; await it, or use async with")
        return self._follower

    def _next_event(self) -> Steps[ChangeEvent | None]:
        while not self._pending:
            cursor = self.cursor
            batch = yield from self._started().take()
            if batch is None:
                return None
            self._pending += batch.events
            self._cursor = cursor
        if self._closed:
            return None
        event = self._pending.popleft()
        self._cursor = event.cursor
        return event

    def _next_batch(self) -> Steps[ChangeBatch | None]:
        if self._closed or not self._pending:
            return (yield from self._started().take())
        rest, self._pending = list(self._pending), deque()
        return ChangeBatch(rest, self.cursor, True)


class ChangeStream(_Stream):
    """An endless iterator of `ChangeEvent`s, for one thread at a time. `with` closes it."""

    def __init__(self, steps: Steps[Follower], run: Callable[[Steps[Any]], Any]) -> None:
        super().__init__()
        self._run = run
        self._follower = run(steps)

    def batches(self) -> Iterator[ChangeBatch]:
        """Yield events as they arrived together, and an empty batch every few idle seconds."""
        while (batch := self._run(self._next_batch())) is not None:
            yield batch

    def acknowledge(self) -> Consumer:
        """Move the stream's consumer past all that has been handed out."""
        consumer: Consumer = self._run(self._started().acknowledge(self.cursor))
        return consumer

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> ChangeEvent:
        event: ChangeEvent | None = self._run(self._next_event())
        if event is None:
            raise StopIteration
        return event

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncChangeStream(_Stream):
    """An endless async iterator of `ChangeEvent`s, for one task at a time. `async with` closes it.

    It starts when it is awaited, entered or iterated. A wait that is cancelled loses no event.
    """

    def __init__(
        self, begin: Callable[[], Steps[Follower]], run: Callable[[Steps[Any]], Awaitable[Any]]
    ) -> None:
        super().__init__()
        self._run = run
        self._begin = begin

    async def batches(self) -> AsyncIterator[ChangeBatch]:
        """Yield events as they arrived together, and an empty batch every few idle seconds."""
        await self
        while (batch := await self._run(self._next_batch())) is not None:
            yield batch

    async def acknowledge(self) -> Consumer:
        """Move the stream's consumer past all that has been handed out."""
        consumer: Consumer = await self._run(self._started().acknowledge(self.cursor))
        return consumer

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> ChangeEvent:
        await self
        event: ChangeEvent | None = await self._run(self._next_event())
        if event is None:
            raise StopAsyncIteration
        return event

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        if self._follower is None:
            self._follower = await self._run(self._begin())
            if self._closed:
                self.close()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
