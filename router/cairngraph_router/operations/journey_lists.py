"""Finds the records of journeys by their properties, a page at a time."""

import heapq
import operator
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Protocol, TypeVar

from google.protobuf.message import Message

from cairngraph.v1.graph_pb2 import OPERATOR_IN, Filter, FilterList
from cairngraph_core.model.filters import where
from cairngraph_core.model.records import NodeRecord
from cairngraph_router.operations.pages import fill_page, from_token, page_size, to_token
from cairngraph_router.routing.entities import Version
from cairngraph_router.transactions import queries
from cairngraph_router.transactions.transaction import Transaction

M = TypeVar("M", bound=Message)


class PageRequest(Protocol):
    @property
    def page_size(self) -> int: ...

    @property
    def page_token(self) -> str: ...


def matching(label: str, **wanted: str | list[str]) -> Filter:
    """Return a filter for the records that have these values, or one of them. Empty is any."""
    terms = [Filter(label=label)]
    for name, values in wanted.items():
        if values:
            any_of = [values] if isinstance(values, str) else values
            terms.append(where(name, OPERATOR_IN, [*any_of]))
    return Filter(all_of=FilterList(filters=terms))


async def list_page(
    transaction: Transaction,
    wanted: Filter,
    request: PageRequest,
    describe: Callable[[Version[NodeRecord]], Awaitable[M]],
) -> tuple[list[M], str]:
    """Return a page of records, by id, and the token of the next."""
    size, after_id = page_size(request.page_size), from_token(request.page_token, bytes.decode)
    ids = await queries.find_nodes(transaction, wanted, size + 1, after_id)
    page, last_id = await _page_of(transaction, ids, size, describe)
    return page, to_token(last_id.encode())


async def list_page_by_age(
    transaction: Transaction,
    wanted: Filter,
    request: PageRequest,
    describe: Callable[[Version[NodeRecord]], Awaitable[M]],
    *,
    newest_first: bool,
) -> tuple[list[M], str]:
    """As `list_page`, but by `created_at`. It reads all that match, and keeps a page of places."""
    size, after = page_size(request.page_size), from_token(request.page_token, _read_place)
    best, follows = (
        (heapq.nlargest, operator.lt) if newest_first else (heapq.nsmallest, operator.gt)
    )
    places: list[tuple[str, str]] = []
    async with aclosing(queries.scan(transaction, wanted)) as batches:
        async for nodes in batches:
            found = ((str(node.record.properties.get("created_at")), node.id) for node in nodes)
            places += (place for place in found if after is None or follows(place, after))
            places = best(size + 1, places)
    times = {node_id: created_at for created_at, node_id in places}
    page, last_id = await _page_of(transaction, list(times), size, describe)
    return page, last_id and to_token(f"{times[last_id]} {last_id}".encode())


def _read_place(token: bytes) -> tuple[str, str] | None:
    if not token:
        return None
    created_at, node_id = token.decode().split(" ", 1)
    return created_at, node_id


async def _page_of(
    transaction: Transaction,
    ids: list[str],
    size: int,
    describe: Callable[[Version[NodeRecord]], Awaitable[M]],
) -> tuple[list[M], str]:
    """Return as many as fit, and the id of the last if another follows it."""
    page: list[M] = []

    def add(item: tuple[str, M]) -> M:
        page.append(item[1])
        return item[1]

    batches = transaction.stream(transaction.buffer.nodes, ids)
    items = ((node.id, await describe(node)) async for some in batches for node in some)
    last = await fill_page(items, size, add)
    return page, last[0] if last else ""
