"""Transfers between accounts on different shards, whose total must never change."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random
from typing import Final

from cairngraph.errors import AlreadyExists
from cairngraph_ops.chaos.client import Client, Graph
from cairngraph_ops.chaos.history import Anomaly, History, Stopwatch

ACCOUNTS: Final = tuple(f"account-{number}" for number in range(8))
OPENING_BALANCE: Final = 100


@dataclass(slots=True)
class Open:
    """Creates every account at once."""


@dataclass(slots=True)
class Transfer:
    source: str
    target: str
    amount: int


@dataclass(slots=True)
class Audit:
    were_open: bool  # the accounts were known to exist before it began
    balances: dict[str, int] = field(default_factory=dict)


class Bank:
    name: Final = "bank"

    def __init__(self, stopwatch: Stopwatch) -> None:
        self.history = History[Open | Transfer | Audit](stopwatch)
        self._is_open = False

    async def step(self, client: Client, random: Random) -> None:
        if not self._is_open:
            await self._open(client)
        elif random.random() < 0.6:
            source, target = random.sample(ACCOUNTS, 2)
            await self._transfer(client, Transfer(source, target, random.randint(1, 30)))
        else:
            await self._audit(client, by_scan=random.random() < 0.7)

    async def conclude(self, client: Client) -> bool:
        return await self._audit(client, by_scan=True) and await self._audit(client, by_scan=False)

    async def _open(self, client: Client) -> None:
        with self.history.record(Open(), AlreadyExists):
            async with client.transaction() as transaction:
                if await transaction.get_node(ACCOUNTS[0]) is None:
                    for account in ACCOUNTS:
                        await transaction.add_node(
                            account, ["Account"], {"balance": OPENING_BALANCE}
                        )
            self._is_open = True

    async def _transfer(self, client: Client, transfer: Transfer) -> None:
        with self.history.record(transfer):
            async with client.transaction() as transaction:
                balances = await _balances(transaction, transfer.source, transfer.target)
                transfer.amount = min(transfer.amount, balances.get(transfer.source, 0))
                for account, sign in (transfer.source, -1), (transfer.target, 1):
                    balance = balances.get(account, 0) + sign * transfer.amount
                    await transaction.update_node(account, {"balance": balance})

    async def _audit(self, client: Client, *, by_scan: bool) -> bool:
        audit = Audit(self._is_open)
        with self.history.record(audit) as operation:
            if by_scan:
                found = await client.query(filters={"node_type": "Account"})
                audit.balances = {node.node_id: node.properties["balance"] for node in found.nodes}
            else:
                async with client.transaction() as transaction:
                    audit.balances = await _balances(transaction, *ACCOUNTS)
        return operation.ok

    def check(self) -> Iterator[Anomaly]:
        expected = OPENING_BALANCE * len(ACCOUNTS)
        for operation in self.history.operations:
            audit = operation.action
            if operation.ok and isinstance(audit, Audit) and (audit.were_open or audit.balances):
                total = sum(audit.balances.values())
                if len(audit.balances) != len(ACCOUNTS):
                    yield Anomaly("missing account", str(operation))
                elif total != expected:
                    yield Anomaly("wrong total", f"{total} and not {expected} in {operation}")
                elif min(audit.balances.values()) < 0:
                    yield Anomaly("overdraft", str(operation))


async def _balances(graph: Graph, *accounts: str) -> dict[str, int]:
    nodes = [await graph.get_node(account) for account in accounts]
    return {node.node_id: node.properties["balance"] for node in nodes if node}
