"""Items claimed and handed from stage to stage, by agents that may stall past their leases.

Each stage that an item has passed must have exactly one output. Outputs have generated ids, so only
the lease stands between a late claimant and a second one.
"""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random
from typing import Final

from cairngraph import AsyncClaim
from cairngraph.errors import LeaseLost
from cairngraph_ops.chaos.client import Client
from cairngraph_ops.chaos.history import Anomaly, History, Stopwatch

STAGES: Final = 3
PAGE_SIZE: Final = 10_000
_OPEN: Final = {"node_type": "Relayed", "stage": {"$lt": STAGES}}
_LEASE_SECONDS: Final = (0.05, 0.5, 3)
_MAX_ATTEMPTS: Final = 1000
_STALLED_MAX: Final = 3


@dataclass(slots=True)
class Submit:
    item: int


@dataclass(slots=True)
class Take:
    item: int | None = None


@dataclass(slots=True)
class Complete:
    item: int
    stage: int
    token: int


@dataclass(slots=True)
class ReadRelay:
    page: int
    stages: dict[int, int] = field(default_factory=dict, repr=False)  # by item
    outputs: list[Complete] = field(default_factory=list, repr=False)


class Relay:
    name: Final = "relay"

    def __init__(self, stopwatch: Stopwatch) -> None:
        self.history = History[Submit | Take | Complete | ReadRelay](stopwatch)
        self._stalled: deque[AsyncClaim] = deque()
        self._items = 0
        self._pages_read = 0

    async def step(self, client: Client, random: Random) -> None:
        claim = None
        with self.history.record(take := Take()) as operation:
            lease_seconds = random.choice(_LEASE_SECONDS)
            if claim := await client.claim(_OPEN, lease_seconds, max_attempts=_MAX_ATTEMPTS):
                take.item = claim.node.properties["item"]
        if claim is None:
            if operation.ok:
                await self._submit(client)
        elif random.random() < 0.7:
            await self._complete(claim)
        else:
            self._stalled.append(claim)
            if len(self._stalled) > _STALLED_MAX:
                await self._complete(self._stalled.popleft())

    async def _submit(self, client: Client) -> None:
        item = self._items
        self._items += 1
        with self.history.record(Submit(item)):
            properties = {"item": item, "page": item // PAGE_SIZE, "stage": 0}
            await client.add_node(None, ["Relayed"], properties)

    async def _complete(self, claim: AsyncClaim) -> None:
        item, page, stage = (claim.node.properties[name] for name in ("item", "page", "stage"))
        with self.history.record(Complete(item, stage, claim.token), LeaseLost):
            async with claim.complete({"stage": stage + 1}) as transaction:
                output = {"item": item, "page": page, "of_stage": stage, "token": claim.token}
                await transaction.add_node(None, ["Relayed"], output)

    async def conclude(self, client: Client) -> bool:
        while self._pages_read * PAGE_SIZE < self._items:
            with self.history.record(read := ReadRelay(self._pages_read)) as operation:
                found = await client.query(filters={"node_type": "Relayed", "page": read.page})
                for each in (node.properties for node in found.nodes):
                    if "stage" in each:
                        read.stages[each["item"]] = each["stage"]
                    else:
                        read.outputs.append(Complete(each["item"], each["of_stage"], each["token"]))
            if not operation.ok:
                return False
            self._pages_read += 1
        return True

    def check(self) -> Iterator[Anomaly]:
        operations = self.history.operations
        reads = [each.action for each in operations if each.ok and type(each.action) is ReadRelay]
        pages = {read.page for read in reads}
        stages = {item: stage for read in reads for item, stage in read.stages.items()}
        outputs = [output for read in reads for output in read.outputs]
        found = Counter((output.item, output.stage) for output in outputs)
        passed = Counter((item, past) for item, stage in stages.items() for past in range(stage))
        for item, stage in found - passed:
            yield Anomaly("extra output", f"item {item} has one too many for stage {stage}")
        for item, stage in passed - found:
            yield Anomaly("missing output", f"item {item} passed stage {stage} without one")
        tokens = {(output.item, output.token) for output in outputs}
        for operation in operations:
            action = operation.action
            if isinstance(action, Submit | Complete) and action.item // PAGE_SIZE in pages:
                if isinstance(action, Submit):
                    exists = action.item in stages
                else:
                    exists = (action.item, action.token) in tokens
                if operation.ok and not exists:
                    yield Anomaly("lost write", str(operation))
                elif operation.failed and exists:
                    yield Anomaly("failed write took effect", f"{operation}: {operation.error}")
