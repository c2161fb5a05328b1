"""The one order of a tenant's changes. Cursors hold places in it, so it can never be changed.

It depends on the commits alone and not on how they are sharded, which is why a cursor outlives a
restore onto another number of shards.
"""

from enum import IntEnum
from typing import NamedTuple, Self

from cairngraph.errors import FailedPrecondition
from cairngraph.internal.v1.changes_pb2 import ChangePosition


class Step(IntEnum):
    """The order inside a commit. Whoever applies changes in it never holds a dangling edge."""

    DELETE_EDGES = 1
    DELETE_NODES = 2
    WRITE_NODES = 3
    WRITE_EDGES = 4
    END = 255


class Position(NamedTuple):
    """The place just after one change, or after a whole commit."""

    timestamp: int
    step: int = Step.END
    entity_id: str = ""

    @classmethod
    def from_proto(cls, message: ChangePosition) -> Self:
        return cls(message.timestamp, message.step, message.entity_id)

    def to_proto(self) -> ChangePosition:
        return ChangePosition(timestamp=self.timestamp, step=self.step, entity_id=self.entity_id)

    @property
    def whole_through(self) -> int:
        """The latest time whose commits lie wholly before this place."""
        return self.timestamp if self.step == Step.END else self.timestamp - 1

    def require_kept(self, horizon: int) -> None:
        if self.whole_through < horizon:
            raise FailedPrecondition(
                "the cursor has expired: retention has removed some of the changes after it;"
                " read the graph afresh, and follow on from the time of that read",
                field="cursor",
            )
