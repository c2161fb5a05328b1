"""The engine for a group of one, which has nobody to agree with and so needs no Rust."""

from collections import deque

from cairngraph.errors import FailedPrecondition
from cairngraph_node.consensus.engine import COMMAND, Members, Ready
from cairngraph_node.storage.log import Entry, HardState


class Solo:
    """An entry is committed once it is durable. The log is the one that raft-rs would write."""

    def __init__(
        self,
        replica_id: int,
        hard_state: HardState,
        members: Members,
        base: tuple[int, int],
        entries: list[Entry],
        applied: int,
        election_ticks: tuple[int, int],
        apply_max_bytes: int,
    ) -> None:
        if members != ([replica_id], [], [], [], False):
            raise FailedPrecondition("this data belongs to a cluster; use `cairngraph node`")
        self._id = replica_id
        self._term = hard_state[0] + 1
        self._last_index = self._committed = base[0] + len(entries)
        # Each term's first index, latest first.
        self._terms = {self._term: self._last_index + 1}
        self._terms |= {term: index for index, term, _, _ in reversed(entries)} | {base[1]: base[0]}
        self._apply_max_bytes = apply_max_bytes
        self._unapplied = deque(entry for entry in entries if entry[0] > applied)
        self._unlogged: list[Entry] = []
        self.propose([b""])

    def role(self) -> tuple[int, int, bool]:
        return self._term, self._id, True

    def hard_state(self) -> HardState:
        return self._term, self._id, self._committed

    def last_index(self) -> int:
        return self._last_index

    def term_of(self, index: int) -> int:
        return next((term for term, first in self._terms.items() if first <= index), 0)

    def propose(self, commands: list[bytes]) -> bool:
        for command in commands:
            self._last_index += 1
            self._unlogged.append((self._last_index, self._term, COMMAND, command))
        return True

    def ready(self) -> Ready | None:
        committed, size = [], 0
        while self._unapplied and self._unapplied[0][0] <= self._committed:
            committed.append(self._unapplied.popleft())
            size += len(committed[-1][3])
            if size > self._apply_max_bytes:
                break
        entries, self._unlogged = self._unlogged, []
        if not entries and not committed:
            return None
        self._unapplied += entries
        hard_state = self.hard_state() if entries else None
        return Ready(self._last_index, hard_state, entries, committed, [], [], [], [])

    def report_persisted(self, number: int) -> None:
        self._committed = number

    # The rest concerns other replicas, of which there are none.

    def matched(self) -> list[tuple[int, int]]:
        return [(self._id, self._committed)]

    def propose_membership(
        self, voters: list[int], learners: list[int], removed: list[int]
    ) -> bool:
        return False

    def apply_membership(self, data: bytes) -> Members:
        raise FailedPrecondition("this data has joined a cluster; use `cairngraph node`")

    def _ignore(self, *arguments: object) -> None:
        pass

    tick = campaign = step = transfer_leadership = confirm_leadership = compact = _ignore
    report_applied = report_snapshot = report_unreachable = _ignore
