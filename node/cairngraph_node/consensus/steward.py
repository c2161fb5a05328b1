"""Brings the groups that this server leads into line with the placement, and drops those gone.

A learner is created once: by the leader that added it, in that term, in the data directory that it
was meant for. If anything interrupts that, the learner is removed and another is added.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Final

from cairngraph.internal.v1.node_service_pb2 import DescribeResponse
from cairngraph_core.cluster.directory import Directory
from cairngraph_core.cluster.replica_ids import replica_id_on, serial_of, server_of
from cairngraph_core.host import Clock
from cairngraph_node.consensus.moves import AddLearner, Exchange, HandOver, Situation, is_removed
from cairngraph_node.consensus.replica import Replica
from cairngraph_node.consensus.replicas import Replicas
from cairngraph_node.consensus.snapshots import SnapshotSender

logger = logging.getLogger(__name__)

_ROUND_SECONDS: Final = 0.2
# A hand-over that fails holds up writes for an election timeout, so it is not tried often.
_FIRST_HAND_OVER_NS: Final = 2 * 10**9
_NEXT_HAND_OVER_NS: Final = 10 * 10**9
_RESIGN_SECONDS: Final = 3.0
_RESIGN_SURVEY_SECONDS: Final = 0.2


@dataclass(slots=True)
class _Tenure:
    """What a leader keeps for one term."""

    term: int
    hand_over_at_ns: int
    earlier_commit: int  # a replica that has what was committed a round ago is keeping up
    creations: dict[int, int] = field(default_factory=dict)  # the incarnation for each learner


class Steward:
    def __init__(
        self,
        clock: Clock,
        directory: Directory,
        replicas: Replicas,
        sender: SnapshotSender,
        forget: Callable[[int], None],
    ) -> None:
        self._clock = clock
        self._directory = directory
        self._replicas = replicas
        self._sender = sender
        self._forget = forget
        self._tenures: dict[int, _Tenure] = {}  # by group

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_ROUND_SECONDS)
            for replica in self._replicas:
                if replica.is_stalled and replica.engine.role()[2]:
                    self._give_way(replica)
                elif replica.leading_term:
                    self._tend(replica)
                elif is_removed(replica.group, replica.id, self._directory.reports):
                    await self._replicas.drop(replica, self._forget)

    def send_snapshot(self, replica: Replica, recipient: int) -> None:
        self._sender.start(replica, recipient, self._tenure(replica).creations.get(recipient))

    async def resign(self) -> None:
        """Hand over every group that another server can lead, and wait briefly until it does."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_RESIGN_SECONDS):
                while await self._offer_all():
                    await asyncio.sleep(_RESIGN_SURVEY_SECONDS / 4)

    async def _offer_all(self) -> bool:
        with suppress(TimeoutError):  # the others may be leaving too
            await asyncio.wait_for(self._directory.survey(), _RESIGN_SURVEY_SECONDS)
        offered = False
        for replica in self._replicas:
            if replica.leading_term and (heir := self._situation(replica).heir()):
                _hand_over(replica, heir)
                offered = True
        return offered

    def _give_way(self, replica: Replica) -> None:
        tenure, now_ns = self._tenure(replica), self._clock.monotonic_ns()
        if now_ns >= tenure.hand_over_at_ns and (heir := self._situation(replica).heir()):
            tenure.hand_over_at_ns = now_ns + _NEXT_HAND_OVER_NS
            logger.warning("the disk has not synced group %d for seconds", replica.group)
            _hand_over(replica, heir)

    def _tend(self, replica: Replica) -> None:
        tenure, now_ns = self._tenure(replica), self._clock.monotonic_ns()
        self._review_creations(replica, tenure)
        match self._situation(replica).next_move():
            case AddLearner(server_id):
                learner = replica_id_on(server_id, replica.engine.last_index() + 1)
                if replica.engine.propose_membership([], [learner], []):
                    logger.info("group %d is being copied to server %d", replica.group, server_id)
                    tenure.creations[learner] = self._directory.reports[server_id].incarnation
            case Exchange(promoted, removed):
                replica.engine.propose_membership(list(promoted), [], list(removed))
            case HandOver(heir) if now_ns >= tenure.hand_over_at_ns:
                tenure.hand_over_at_ns = now_ns + _NEXT_HAND_OVER_NS
                _hand_over(replica, heir)
        tenure.earlier_commit = replica.engine.hard_state()[2]
        replica.schedule()

    def _review_creations(self, replica: Replica, tenure: _Tenure) -> None:
        """Start each new learner's snapshot, and keep it from seeming lost until it is reported."""
        matched = dict(replica.engine.matched())
        for learner, incarnation in list(tenure.creations.items()):
            report = self._directory.reports.get(server_of(learner))
            is_removed_again = learner not in matched and replica.applied >= serial_of(learner)
            if is_removed_again or (
                report and _settles(report, replica.group, learner, incarnation)
            ):
                del tenure.creations[learner]
            elif matched.get(learner) == 0:
                self.send_snapshot(replica, learner)

    def _situation(self, replica: Replica) -> Situation:
        tenure = self._tenure(replica)
        return Situation(
            group=replica.group,
            leader=replica.id,
            membership=replica.membership,
            wanted=self._directory.placement.groups[replica.group].servers,
            reports=self._directory.reports,
            caught_up={r for r, held in replica.engine.matched() if held >= tenure.earlier_commit},
            being_created=tenure.creations,
        )

    def _tenure(self, replica: Replica) -> _Tenure:
        tenure = self._tenures.get(replica.group)
        if tenure is None or tenure.term != replica.term:
            hand_over_at_ns = self._clock.monotonic_ns() + _FIRST_HAND_OVER_NS
            tenure = _Tenure(replica.term, hand_over_at_ns, replica.engine.hard_state()[2])
            self._tenures[replica.group] = tenure
        return tenure


def _settles(report: DescribeResponse, group: int, learner: int, incarnation: int) -> bool:
    """Tell whether a server has made the learner, or never will."""
    return report.incarnation != incarnation or any(
        (status.group, status.replica_id) == (group, learner) for status in report.replicas
    )


def _hand_over(replica: Replica, heir: int) -> None:
    logger.info("group %d is handed to server %d", replica.group, server_of(heir))
    replica.engine.transfer_leadership(heir)
    replica.schedule()
