"""A network that delays, loses, repeats and reorders, and that can be cut in either direction.

It keeps the one promise of a real link: `Unavailable` means that a call will never arrive. After
`OutcomeUnknown` it may have arrived, or may yet, long after its sender has sent it again.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from random import Random
from typing import Any, Final

from cairngraph.errors import OutcomeUnknown, Unavailable
from cairngraph.internal.v1.node_service_pb2 import Call, RaftMessage, Reply
from cairngraph_core.tasks import settle
from cairngraph_ops.chaos.simulation.loop import Process

_REFUSAL_SECONDS: Final = 0.05  # as a real link waits before it connects again
_SILENCE_SECONDS: Final = 2.5  # as a real link waits for its pings to be answered


@dataclass(frozen=True, slots=True)
class Weather:
    """The mean delay, and the share of messages to which each mishap happens."""

    delay_seconds: float = 0.001
    lost: float = 0
    repeated: float = 0
    stalled: float = 0
    stall_seconds: float = 2


@dataclass(frozen=True, slots=True)
class Listener:
    process: Process
    answer: Callable[[Any], Coroutine[Any, Any, Any]]
    deliver: Callable[[RaftMessage], object] | None = None


@dataclass(slots=True, eq=False)
class _Exchange:
    """One call, from its sending until its caller stops waiting."""

    caller: Process
    listener: Listener
    reply: asyncio.Future[Any]
    work: asyncio.Task[None] | None = None


class Network:
    """A process's name is its address."""

    def __init__(self, random: Random, reached: Counter[str]) -> None:
        self.weather = Weather()
        self.cuts: set[tuple[str, str]] = set()  # from, and to
        self.lags: dict[tuple[str, str], float] = {}  # seconds more that calls and replies take
        self._random = random
        self._reached = reached
        self._listeners: dict[str, Listener] = {}
        self._open: dict[_Exchange, None] = {}

    def listen(self, listener: Listener) -> None:
        self._listeners[listener.process.name] = listener

    def stop_listening(self, process: Process) -> None:
        self._listeners.pop(process.name, None)
        for exchange in self._open:
            if exchange.listener.process is process:
                self._break(exchange)
                if exchange.work:
                    exchange.work.cancel()

    def hang_up(self, process: Process) -> None:
        """Close a dead process's connections, as its kernel does if that is still alive."""
        self.stop_listening(process)
        for exchange in list(self._open):
            if exchange.caller is process:
                self._withdraw(exchange)

    def send(self, sender: Process, address: str, message: RaftMessage) -> bool:
        listener = self._listeners.get(address)
        if listener is None or listener.deliver is None:
            return False
        if self._passes(sender, listener.process):
            for _ in range(1 + self._happens(self.weather.repeated)):
                listener.process.after(self._delay(), listener.deliver, message)
        return True

    async def call(self, caller: Process, address: str, request: Any) -> Any:
        """Return the reply. Neither it nor `request` may be changed by whoever sent it."""
        listener = self._listeners.get(address)
        if listener is None or (self._is_silent(caller, listener) and self._happens(0.5)):
            await asyncio.sleep(_SILENCE_SECONDS if listener else _REFUSAL_SECONDS)
            raise Unavailable(f"cannot reach {address}")
        loop = asyncio.get_running_loop()
        exchange = _Exchange(caller, listener, loop.create_future())
        self._open[exchange] = None
        if self._passes(caller, listener.process, exchange):
            if self._happens(self.weather.repeated):
                # The connection breaks, and the call arrives regardless: after its repeat, perhaps.
                self._reached["late calls"] += 1
                self._break(exchange)
                listener.process.after(self._stall(), self._answer, exchange, request)
            else:
                seconds = self._delay() + self.lags.get((caller.name, address), 0)
                listener.process.after(seconds, self._answer, exchange, request)
        watch = loop.call_later(_SILENCE_SECONDS, self._watch, exchange)
        try:
            return await exchange.reply
        except asyncio.CancelledError:
            self._withdraw(exchange)
            raise
        finally:
            watch.cancel()
            self._open.pop(exchange, None)

    def _answer(self, exchange: _Exchange, request: Any) -> None:
        async def work() -> None:
            reply = await exchange.listener.answer(request)
            if self._passes(exchange.listener.process, exchange.caller, exchange):
                lag = self.lags.get((exchange.listener.process.name, exchange.caller.name), 0)
                exchange.caller.after(self._delay() + lag, settle, exchange.reply, reply)
            else:
                self._reached["lost replies"] += 1

        exchange.work = exchange.listener.process.spawn(work())

    def _watch(self, exchange: _Exchange) -> None:
        if self._is_silent(exchange.caller, exchange.listener):
            self._break(exchange)
        elif not exchange.reply.done():
            exchange.caller.after(_SILENCE_SECONDS, self._watch, exchange)

    def _break(self, exchange: _Exchange, seconds: float = 0) -> None:
        lost = OutcomeUnknown(f"lost the connection to {exchange.listener.process.name}")
        exchange.caller.after(seconds + self._delay(), settle, exchange.reply, lost)

    def _withdraw(self, exchange: _Exchange) -> None:
        def cancel() -> None:
            if exchange.work:
                exchange.work.cancel()

        self._open.pop(exchange, None)
        if (exchange.caller.name, exchange.listener.process.name) not in self.cuts:
            exchange.listener.process.after(self._delay(), cancel)

    def _passes(self, sender: Process, to: Process, exchange: _Exchange | None = None) -> bool:
        """Decide the fate of one message. Losing part of an exchange breaks its connection."""
        is_cut = not sender.alive or (sender.name, to.name) in self.cuts
        if not is_cut and not self._happens(self.weather.lost):
            return True
        if exchange:
            self._break(exchange, self._random.uniform(0, _SILENCE_SECONDS) if is_cut else 0)
        return False

    def _is_silent(self, caller: Process, listener: Listener) -> bool:
        ends = caller.name, listener.process.name
        return not listener.process.running or ends in self.cuts or ends[::-1] in self.cuts

    def _delay(self) -> float:
        if self._happens(self.weather.stalled):
            return self._stall()
        return self.weather.delay_seconds * self._random.expovariate(1)

    def _stall(self) -> float:
        return self.weather.stall_seconds * self._random.random() ** 3

    def _happens(self, chance: float) -> bool:
        return chance > 0 and self._random.random() < chance


class Port:
    """The network as one process sees it."""

    def __init__(self, network: Network, process: Process) -> None:
        self._network = network
        self._process = process
        self._links: dict[str, _Link] = {}

    def link(self, address: str) -> "_Link":
        if address not in self._links:
            self._links[address] = _Link(self._network, self._process, address)
        return self._links[address]


@dataclass(frozen=True, slots=True)
class _Link:
    network: Network
    process: Process
    address: str

    async def call(self, call: Call) -> Reply:
        sent = Call.FromString(call.SerializeToString())
        reply: Reply = await self.network.call(self.process, self.address, sent)
        return reply

    def send(self, message: RaftMessage) -> bool:
        return self.network.send(self.process, self.address, message)
