"""The interactive transactions that are open in this router."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Final

from google.protobuf.message import Message

from cairngraph.errors import Conflict, Overloaded, PermissionDenied
from cairngraph.limits import (
    OPEN_TRANSACTIONS_MAX,
    OPEN_TRANSACTIONS_MAX_BYTES,
    TRANSACTION_IDLE_SECONDS,
)
from cairngraph.values import Properties
from cairngraph_core.host import Host
from cairngraph_core.model.slots import ID_SEED_BYTES, slot_of
from cairngraph_router.access.grants import Access
from cairngraph_router.transactions.transaction import Backend, Transaction

_SWEEP_SECONDS: Final = 1


@dataclass(slots=True)
class OpenTransaction:
    transaction: Transaction
    agent_metadata: Properties
    used_at_ns: int
    size_bytes: int = 0  # as last counted
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # its calls run one at a time
    # Payload hashes and responses by request id, so that a repeated write is not made twice.
    answers: dict[str, tuple[bytes, Any]] = field(default_factory=dict)
    answer_bytes: int = 0

    def remember(self, request_id: str, payload_hash: bytes, response: Any) -> None:
        """Keep a response, which is a message or the list of a stream's."""
        self.answers[request_id] = payload_hash, response
        parts = response if isinstance(response, list) else [response]
        self.answer_bytes += sum([part.ByteSize() for part in parts if isinstance(part, Message)])


class OpenTransactions:
    def __init__(self, host: Host, backend: Backend) -> None:
        self._host = host
        self._backend = backend
        self._open: dict[tuple[str, str], OpenTransaction] = {}  # by tenant and id
        self._size_bytes = 0

    def __len__(self) -> int:
        return len(self._open)

    def begin(self, tenant: str, access: Access, timestamp: int, agent_metadata: Properties) -> str:
        if len(self._open) >= OPEN_TRANSACTIONS_MAX:
            raise Overloaded(
                f"this router has {OPEN_TRANSACTIONS_MAX:,} open transactions",
                retry_after_seconds=_SWEEP_SECONDS,
            )
        transaction_id = f"tx_{self._host.random.randbytes(16).hex()}"
        transaction = Transaction(
            self._backend,
            tenant,
            access,
            timestamp=timestamp,
            id_seed=self._host.random.randbytes(ID_SEED_BYTES),
            home_slot=slot_of(transaction_id),
            interactive=True,
        )
        self._open[tenant, transaction_id] = OpenTransaction(
            transaction, agent_metadata, self._host.clock.monotonic_ns()
        )
        return transaction_id

    @asynccontextmanager
    async def use(
        self, tenant: str, access: Access, transaction_id: str
    ) -> AsyncIterator[OpenTransaction]:
        opened = self._find(tenant, access, transaction_id)
        if opened is None:
            raise not_open()
        async with opened.turn:
            if (tenant, transaction_id) not in self._open:
                raise not_open()
            opened.transaction.act_as(access)
            try:
                yield opened
            finally:
                opened.used_at_ns = self._host.clock.monotonic_ns()
                held_bytes = opened.transaction.buffer.size_bytes + opened.answer_bytes
                growth = held_bytes - opened.size_bytes
                opened.size_bytes += growth
                self._size_bytes += growth
                # Making it wait could stall them all, each holding what the others need.
                if growth > 0 and self._size_bytes > OPEN_TRANSACTIONS_MAX_BYTES:
                    self._close(tenant, transaction_id)
                    raise Conflict(
                        "the transactions open in this router hold more than"
                        f" {OPEN_TRANSACTIONS_MAX_BYTES >> 20} MiB; run this one again"
                    )

    async def end(self, tenant: str, access: Access, transaction_id: str) -> OpenTransaction | None:
        """Close a transaction, after the calls that are under way, and return it if it was open."""
        if opened := self._find(tenant, access, transaction_id):
            async with opened.turn:
                return self._close(tenant, transaction_id)
        return None

    def _find(self, tenant: str, access: Access, transaction_id: str) -> OpenTransaction | None:
        opened = self._open.get((tenant, transaction_id))
        if opened and opened.transaction.access.key_id != access.key_id:
            raise PermissionDenied("the transaction was begun with another key")
        return opened

    def _close(self, tenant: str, transaction_id: str) -> OpenTransaction | None:
        if opened := self._open.pop((tenant, transaction_id), None):
            self._size_bytes -= opened.size_bytes
        return opened

    async def sweep(self) -> None:
        """Drop transactions that their callers have left, for ever."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            since_ns = self._host.clock.monotonic_ns() - TRANSACTION_IDLE_SECONDS * 10**9
            for key, opened in list(self._open.items()):
                if opened.used_at_ns < since_ns and not opened.turn.locked():
                    self._close(*key)


def not_open() -> Conflict:
    return Conflict(
        "the transaction is not open here: it has ended, was begun at another router, or sat idle"
        f" for {TRANSACTION_IDLE_SECONDS} seconds; run it again"
    )
