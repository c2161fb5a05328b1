"""A router's background work on chunks: passes over a tenant's documents, and small repairs.

A pass is a record that any router may lease. Its work can be done twice without harm, so the lease
only saves effort, and a router that dies is followed from the last place that it noted.
"""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any, Final

from msgspec.structs import replace

from cairngraph.errors import CairnGraphError
from cairngraph.v1.graph_pb2 import Filter
from cairngraph_core.host import Host
from cairngraph_core.model.embeddings import DOCUMENT
from cairngraph_core.model.own_graphs import CLUSTER_GRAPH, is_own
from cairngraph_core.tasks import Tasks
from cairngraph_router.documents.chunks import Chunks
from cairngraph_router.documents.content import content_of
from cairngraph_router.documents.settings import Pass, Settings, Space, read_settings
from cairngraph_router.transactions import queries
from cairngraph_router.transactions.committer import Committer
from cairngraph_router.transactions.transaction import Backend, Transaction

_LOOK_EVERY_SECONDS: Final = 3
_LEASE_NS: Final = 10 * 10**9
_PAUSE_MAX_NS: Final = 120 * 10**9  # after failures
_RENEW_EVERY_SECONDS: Final = 3
_PASSES_MAX: Final = 4  # at once, on one router
_IDS_PER_SCAN: Final = 4096
_DOCUMENTS_PER_STEP: Final = 32
_REPAIRS_MAX: Final = 10_000  # waiting; the rest are left to a pass


class _Superseded(Exception):
    """Another router has taken the pass over."""


class Keeper:
    def __init__(
        self, host: Host, backend: Backend, committer: Committer, chunks: Chunks, tasks: Tasks
    ) -> None:
        self._random = host.random
        self._backend = backend
        self._commit = partial(committer.run_own, CLUSTER_GRAPH)
        self._chunks = chunks
        self._tasks = tasks
        self._router_id = ""
        self._passing: dict[str, asyncio.Task[None]] = {}  # by tenant
        self._repairs: dict[tuple[str, str], None] = {}  # tenants and document ids
        self._overrun: set[str] = set()  # the tenants of the repairs that there was no room for
        self._is_repairing = False
        self._in_hand: Counter[tuple[str, str]] = Counter()

    async def watch(self) -> None:
        """Take up the passes that nobody is making."""
        await self._backend.fanout.directory.formed.wait()
        while True:
            await asyncio.sleep(_LOOK_EVERY_SECONDS)
            with suppress(CairnGraphError):
                transaction = Transaction(self._backend, CLUSTER_GRAPH)
                async for nodes in queries.scan(transaction, Filter(label=Pass.label)):
                    passes = (Pass.of(node.record) for node in nodes)
                    for due in sorted(passes, key=lambda each: each.leased_until):
                        if due.leased_until < transaction.timestamp:
                            self.begin_pass(due.tenant)

    def begin_pass(self, tenant: str) -> None:
        """Start on a pass that has been asked for, if there is room."""
        if tenant not in self._passing and len(self._passing) < _PASSES_MAX:
            self._passing[tenant] = task = self._tasks.spawn(self._try_pass(tenant))
            task.add_done_callback(lambda _: self._passing.pop(tenant))

    async def ask_for_pass(self, tenant: str) -> None:
        await self._commit(partial(Pass.ask_for, tenant=tenant))

    @contextmanager
    def in_hand(self, tenant: str, document_ids: Iterable[str]) -> Iterator[None]:
        """Leave these documents to a call that sees to their chunks itself, unless it fails."""
        keys = Counter((tenant, document_id) for document_id in document_ids)
        self._in_hand += keys
        try:
            yield
        except asyncio.CancelledError:
            self._tasks.spawn(self.ask_for_pass(tenant))
            raise
        finally:
            self._in_hand -= keys

    def follow(self, committed: Transaction) -> None:
        """Repair the chunks of the documents that a commit has changed or deleted."""
        nodes = committed.buffer.nodes
        if nodes.stored and not is_own(committed.tenant):
            was = ((i, content_of(old)) for i, old in nodes.stored.items())
            self.repair(
                committed.tenant, (i for i, old in was if old and old != content_of(nodes.get(i)))
            )

    def repair(self, tenant: str, document_ids: Iterable[str]) -> None:
        keys = ((tenant, i) for i in document_ids if (tenant, i) not in self._in_hand)
        self._repairs |= dict.fromkeys(islice(keys, _REPAIRS_MAX - len(self._repairs)))
        if next(keys, None):
            self._overrun.add(tenant)
        if self._repairs and not self._is_repairing:
            self._is_repairing = True
            self._tasks.spawn(self._make_repairs())

    async def _make_repairs(self) -> None:
        try:
            while self._repairs or self._overrun:
                if self._overrun:
                    await self._leave_to_pass(self._overrun.pop())
                    continue
                tenant, _ = next(iter(self._repairs))
                ids = [
                    i for owner, i in islice(self._repairs, _DOCUMENTS_PER_STEP) if owner == tenant
                ]
                for document_id in ids:
                    del self._repairs[tenant, document_id]
                try:
                    for space in (await read_settings(self._backend, tenant)).spaces:
                        await self._chunks.update(tenant, space, ids, known_only=True)
                except CairnGraphError:
                    await self._leave_to_pass(tenant)
        finally:
            self._is_repairing = False

    async def _leave_to_pass(self, tenant: str) -> None:
        """A pass embeds every `Document`, so a tenant that has embedded none gets no pass."""
        with suppress(CairnGraphError):
            if (await read_settings(self._backend, tenant)).active:
                await self.ask_for_pass(tenant)

    async def _try_pass(self, tenant: str) -> None:
        self._router_id = self._router_id or self._random.randbytes(8).hex()
        renewing = self._tasks.spawn(self._keep_lease(tenant))
        try:
            while await self._make_pass(tenant):
                pass
        except _Superseded:
            pass
        except CairnGraphError as error:
            renewing.cancel()
            with suppress(CairnGraphError, _Superseded):
                failures = (await self._note(tenant)).failures
                pause_ns = min(_LEASE_NS << min(failures, 8), _PAUSE_MAX_NS)
                await self._note(tenant, pause_ns, error=error.message, failures=failures + 1)
        finally:
            renewing.cancel()

    async def _keep_lease(self, tenant: str) -> None:
        with suppress(CairnGraphError, _Superseded):
            while True:
                await asyncio.sleep(_RENEW_EVERY_SECONDS)
                await self._note(tenant)

    async def _make_pass(self, tenant: str) -> bool:
        """Go on from the place that was noted. Return whether there is more to do."""
        state = await self._note(tenant)
        space = _target(await self._chunks.settings_with_space(tenant))
        if state.space_number != space.number:
            state = await self._start_over(tenant, space)
        while ids := await queries.find_nodes(
            Transaction(self._backend, tenant),
            Filter(label=DOCUMENT),
            _IDS_PER_SCAN,
            state.after_id,
        ):
            for step in _steps(ids):
                if _target(await read_settings(self._backend, tenant)) != space:
                    return True
                await self._chunks.update(tenant, space, step)
                done = state.documents_done + len(step)
                state = await self._note(
                    tenant,
                    space_number=space.number,
                    after_id=step[-1],
                    documents_done=done,
                    error="",
                    failures=0,
                )
        if (await self._note(tenant)).again:
            await self._start_over(tenant, space)
            return True
        await self._commit(partial(_switch, tenant, space))
        await self._chunks.remove_orphans(tenant, space)
        await self._chunks.remove_old_spaces(tenant)
        return not await self._commit(partial(_finish, tenant, space))

    async def _start_over(self, tenant: str, space: Space) -> Pass:
        return await self._note(
            tenant, space_number=space.number, after_id="", documents_done=0, again=False
        )

    async def _note(self, tenant: str, lease_ns: int = _LEASE_NS, **progress: Any) -> Pass:
        """Take or renew the lease, and note progress with it."""

        async def note(transaction: Transaction) -> Pass:
            state, now = await Pass.get(transaction, tenant), transaction.timestamp
            if state is None or (state.router_id != self._router_id and state.leased_until >= now):
                raise _Superseded
            state = replace(
                state, router_id=self._router_id, leased_until=now + lease_ns, **progress
            )
            await state.put(transaction, tenant)
            return state

        return await self._commit(note)


def _target(settings: Settings) -> Space:
    return settings.spaces[-1]


def _steps(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    for start in range(0, len(ids), _DOCUMENTS_PER_STEP):
        yield ids[start : start + _DOCUMENTS_PER_STEP]


async def _switch(tenant: str, space: Space, transaction: Transaction) -> None:
    settings = await Settings.get(transaction, tenant)
    if settings and settings.next == space:
        await replace(settings, active=space, next=None).put(transaction, tenant)


async def _finish(tenant: str, space: Space, transaction: Transaction) -> bool:
    """Return whether the pass is over, which it is not if more was asked for meanwhile."""
    settings = await Settings.get(transaction, tenant)
    node = await transaction.get(transaction.buffer.nodes, Pass.node_id(tenant))
    if node and (Pass.of(node.record).again or not settings or settings.spaces != [space]):
        return False
    transaction.delete([node] if node else [], [], {})
    return True
