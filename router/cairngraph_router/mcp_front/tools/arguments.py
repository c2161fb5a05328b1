"""The arguments that many tools share, and pages of lists that are worked out whole."""

from collections.abc import Sequence
from typing import Annotated, Any, Final, Literal, TypeAlias, TypedDict

from msgspec import Meta

from cairngraph import Page
from cairngraph.errors import InvalidArgument
from cairngraph.limits import MCP_PAGE_MAX_ITEMS

PAGE_ITEMS: Final = 50

Map: TypeAlias = dict[str, Any]
Names: TypeAlias = str | list[str] | None
Direction: TypeAlias = Literal["outbound", "inbound", "both"]
Limit: TypeAlias = Annotated[int, Meta(ge=1, le=MCP_PAGE_MAX_ITEMS)]
Token: TypeAlias = Annotated[str | None, Meta(description="A result's next_page_token.")]
# A call has text, which `Tool.read` turns into the nanoseconds that the function gets.
AsOf: TypeAlias = Annotated[
    Any,
    Meta(
        description="Read the past: a result's timestamp, or a time like 2025-12-31T23:59:59Z.",
        extra_json_schema={"type": "string"},
    ),
]
Filters: TypeAlias = Annotated[
    Map | None,
    Meta(
        description='Such as {"node_type": "Task", "status": "open", "score": {"$gte": 0.9}}.'
        " node_type is a label. Also $gt $lt $lte $ne $in $nin $exists $and $or $not."
    ),
]
Patch: TypeAlias = Annotated[Map, Meta(description="Sets these, and keeps the rest. null removes.")]


class Writing(TypedDict, total=False):
    agent_metadata: Annotated[Map | None, Meta(description='Who writes: {"agent_id": "…"}.')]
    request_id: Annotated[str | None, Meta(description="A repeat under this id applies once.")]


def offset_in(page_token: str | None) -> int:
    if page_token and not (page_token.isascii() and page_token.isdigit() and len(page_token) < 10):
        raise InvalidArgument("page_token is not one that this tool gave", field="page_token")
    return int(page_token or 0)


def page_of(limit: int, page_token: str | None, **lists: Sequence[object]) -> Map:
    """Return the same stretch of each list, and a token if any goes on."""
    end = (start := offset_in(page_token)) + limit
    more = any(len(items) > end for items in lists.values())
    pages = {name: items[start:end] for name, items in lists.items()}
    return {**pages, "next_page_token": str(end) if more else None}


def listed(name: str, page: Page[Any]) -> Map:
    return {name: page, "next_page_token": page.next_page_token}
