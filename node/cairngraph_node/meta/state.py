"""What the meta group replicates."""

from typing import Final

from cairngraph.internal.v1.log_pb2 import MetaCommand
from cairngraph.internal.v1.state_pb2 import Placement
from cairngraph_node.consensus.machine import GROUP_KEYS, Batch
from cairngraph_node.storage.store import Store

_RESERVED_KEY: Final = GROUP_KEYS + b"T"
_PLACEMENT_KEY: Final = GROUP_KEYS + b"L"


class MetaState:
    def __init__(self, store: Store, first_placement: Placement) -> None:
        self.reserved_through = int.from_bytes(store.get(_RESERVED_KEY) or b"")
        placement = store.get(_PLACEMENT_KEY)
        self.placement = Placement.FromString(placement) if placement else first_placement

    def apply(self, command: MetaCommand, batch: Batch) -> bool:
        """Tell whether `command` took effect."""
        if command.reserve_through > self.reserved_through:
            self.reserved_through = command.reserve_through
            batch.puts.append((_RESERVED_KEY, self.reserved_through.to_bytes(8)))
        elif command.placement.version == self.placement.version + 1:
            self.placement = command.placement
            batch.puts.append(
                (_PLACEMENT_KEY, self.placement.SerializeToString(deterministic=True))
            )
        else:
            return False
        return True
