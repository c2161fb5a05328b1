"""A Raft state machine with no I/O: events go in, and `ready` says what to do about them."""

from typing import Final, NamedTuple, Protocol, TypeAlias

from cairngraph.errors import FailedPrecondition
from cairngraph_node.storage.log import Entry, HardState

COMMAND: Final = 0  # the kind of an entry that is not a change of membership

Message: TypeAlias = tuple[int, bytes]  # recipient and payload
# The fields of the `Membership` message, in order.
Members: TypeAlias = tuple[list[int], list[int], list[int], list[int], bool]
ReadyFields: TypeAlias = tuple[
    int,
    HardState | None,
    list[Entry],
    list[Entry],
    list[Message],
    list[Message],
    list[int],
    list[int],
]


class Ready(NamedTuple):
    number: int
    hard_state: HardState | None  # if set, it and `entries` must be logged
    entries: list[Entry]
    committed: list[Entry]  # already durable here
    messages: list[Message]  # a leader's, which may overtake its own sync
    persisted_messages: list[Message]  # only after this and every earlier Ready is durable
    confirmed: list[int]  # tokens given to `confirm_leadership`
    snapshots_wanted: list[int]  # replicas that the log cannot catch up; see `report_snapshot`


class Engine(Protocol):
    def role(self) -> tuple[int, int, bool]:
        """Return the term, the leader or 0, and whether that is this replica."""

    def hard_state(self) -> HardState: ...

    def last_index(self) -> int: ...

    def term_of(self, index: int, /) -> int:
        """Return the term of an entry, or 0 if the log does not have it."""

    def matched(self) -> list[tuple[int, int]]:
        """On a leader, return each replica with the last index that it is known to hold."""

    def tick(self, election_ticks: int, /) -> None: ...

    def campaign(self) -> None: ...

    def step(self, message: bytes, /) -> None: ...

    def propose(self, commands: list[bytes], /) -> bool:
        """Append all of `commands`, or none if this replica is not to lead."""

    def propose_membership(
        self, voters: list[int], learners: list[int], removed: list[int], /
    ) -> bool:
        """Give replicas new roles, unless a change is under way."""

    def apply_membership(self, data: bytes, /) -> Members: ...

    def transfer_leadership(self, to: int, /) -> None: ...

    def confirm_leadership(self, token: int, /) -> None:
        """Ask a quorum whether this replica leads. It must have committed in its own term."""

    def ready(self) -> ReadyFields | None: ...

    def report_persisted(self, number: int, /) -> None: ...

    def report_applied(self, index: int, /) -> None: ...

    def report_snapshot(self, to: int, delivered: bool, /) -> None:
        """Must follow each wanted snapshot, or its replica is sent nothing again."""

    def report_unreachable(self, to: int, /) -> None: ...

    def compact(self, index: int, /) -> None:
        """Forget the entries up to `index`."""


class EngineFactory(Protocol):
    def __call__(
        self,
        replica_id: int,
        hard_state: HardState,
        members: Members,
        base: tuple[int, int],
        entries: list[Entry],
        applied: int,
        election_ticks: tuple[int, int],
        apply_max_bytes: int,
        /,
    ) -> Engine: ...


def raft_engine() -> EngineFactory:
    try:
        from cairngraph_node._raft import RawRaft
    except ImportError:
        raise FailedPrecondition(
            "a cluster needs CairnGraph's Raft extension, which this installation lacks;"
            " install Rust, so that `cargo` is on PATH, and then reinstall cairngraph"
        ) from None
    return RawRaft
