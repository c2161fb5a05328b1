"""The way to one server."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from cairngraph.errors import Unavailable
from cairngraph.internal.v1.node_service_pb2 import Call, RaftMessage, Reply


class NotLeader(Unavailable):
    """The server does not lead the group, and did nothing."""

    def __init__(self, group: int, leader: int = 0) -> None:
        super().__init__(f"this server does not lead group {group}")
        self.leader = leader


class Link(Protocol):
    def call(self, call: Call, /) -> Awaitable[Reply]:
        """Return the server's reply.

        Raises `Unavailable` if the call was never sent, and `OutcomeUnknown` if it may have been.
        """

    def send(self, message: RaftMessage, /) -> bool:
        """Send a message that may be lost. Returns False if the server seems to be down."""


class Network(Protocol):
    def link(self, address: str, /) -> Link:
        """Return the link to `address`: the same one each time."""


@dataclass(frozen=True, slots=True)
class LocalLink:
    """Reaches a server in this process, with nothing encoded on the way."""

    call: Callable[[Call], Awaitable[Reply]]
    send: Callable[[RaftMessage], bool]
