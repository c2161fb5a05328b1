"""Decides a group's next step toward the servers that should hold it. Nothing here does I/O.

Reports may be stale, so no step relies on one for safety: a voter leaves only in exchange for a
learner that has caught up, or from a group that has more than it should.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from cairngraph.internal.v1.node_service_pb2 import PHASE_RUNNING, DescribeResponse, ReplicaStatus
from cairngraph.internal.v1.state_pb2 import Membership
from cairngraph_core.cluster.replica_ids import members_of, serial_of, server_of


@dataclass(frozen=True, slots=True)
class AddLearner:
    server_id: int


@dataclass(frozen=True, slots=True)
class Exchange:
    """With nobody promoted or removed, this ends a joint configuration."""

    promoted: tuple[int, ...] = ()
    removed: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class HandOver:
    replica_id: int


@dataclass(frozen=True, slots=True)
class Situation:
    """A group, as its leader sees it."""

    group: int
    leader: int  # a replica id
    membership: Membership
    wanted: Sequence[int]  # server ids; the first should lead
    reports: Mapping[int, DescribeResponse]
    caught_up: Collection[int]
    being_created: Collection[int]

    def next_move(self) -> AddLearner | Exchange | HandOver | None:
        voters, learners = self.membership.voters, self.membership.learners
        if self.membership.voters_outgoing:
            return Exchange()
        voting = {server_of(voter) for voter in voters if not self._is_lost(voter)}
        for learner in learners:
            if self._is_surplus(learner) or server_of(learner) in voting:
                return Exchange(removed=(learner,))
        surplus = sorted(
            filter(self._is_surplus, voters),
            key=lambda voter: (
                not self._is_lost(voter),
                self._is_running(voter),
                voter == self.leader,
            ),
        )
        if surplus and surplus[0] == self.leader and (heir := self.heir()):
            return HandOver(heir)
        leaving = [voter for voter in surplus if voter != self.leader][:1]
        for learner in filter(self._is_fit, learners):
            full = len(voters) >= len(self.wanted)
            return Exchange((learner,), tuple(v for v in leaving if full or self._is_lost(v)))
        if leaving and len(voters) > len(self.wanted):
            return Exchange(removed=tuple(leaving))
        for server_id in self.wanted:
            served = server_id in voting or server_id in map(server_of, learners)
            if not served and self._runs(server_id) and not self._status_on(server_id):
                return AddLearner(server_id)
        if any(self._runs(server_of(learner)) for learner in self.being_created):
            # A new leader would have to start the copy again.
            return None
        heir = self.heir()
        return HandOver(heir) if heir and server_of(heir) == self.wanted[0] else None

    def heir(self) -> int | None:
        """Return the other voter that is best placed to lead."""
        fit = {server_of(v): v for v in self.membership.voters if self._is_fit(v)}
        fit.pop(server_of(self.leader), None)
        return next((fit[server_id] for server_id in self.wanted if server_id in fit), None)

    def _is_surplus(self, member: int) -> bool:
        return server_of(member) not in self.wanted or self._is_lost(member)

    def _is_fit(self, member: int) -> bool:
        return member in self.caught_up and self._is_running(member)

    def _is_running(self, member: int) -> bool:
        status = self._status_on(server_of(member))
        return status is not None and status.replica_id == member and not status.loading

    def _is_lost(self, member: int) -> bool:
        if member == self.leader or member in self.being_created:
            return False
        status = self._status_on(server_of(member))
        return self._runs(server_of(member)) and not (status and status.replica_id == member)

    def _runs(self, server_id: int) -> bool:
        return server_id in self.reports and self.reports[server_id].phase == PHASE_RUNNING

    def _status_on(self, server_id: int) -> ReplicaStatus | None:
        replicas = self.reports[server_id].replicas if self._runs(server_id) else ()
        return next((status for status in replicas if status.group == self.group), None)


def is_removed(group: int, replica_id: int, reports: Mapping[int, DescribeResponse]) -> bool:
    """Tell whether a majority of the group has applied the replica's removal.

    Until then, those that have not may need its vote.
    """
    moved_on = {
        status.replica_id: status.membership
        for report in reports.values()
        for status in report.replicas
        if status.group == group
        and status.applied >= serial_of(replica_id)
        and replica_id not in members_of(status.membership)
    }
    return any(
        2 * len(moved_on.keys() & membership.voters) > len(membership.voters)
        for membership in moved_on.values()
    )
