"""Checks the rights and the input of the journey service's callers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Final, Protocol

from cairngraph.errors import InvalidArgument, PermissionDenied
from cairngraph.limits import JOURNEY_STATE_MAX_BYTES
from cairngraph.v1 import value_pb2
from cairngraph.v1.options_pb2 import ReadOptions
from cairngraph.values import Properties
from cairngraph_core.model import journeys
from cairngraph_router.journeys.records import check_size
from cairngraph_router.operations.context import Context
from cairngraph_router.operations.inputs import check_id, check_patch
from cairngraph_router.transactions.transaction import Transaction

if TYPE_CHECKING:
    from google.protobuf.internal.containers import MessageMap

READ: Final = "journey:read"
DEFINE: Final = "journey:define"
RUN: Final = "journey:run"
WORK: Final = "journey:work"
ADVISE: Final = "journey:advise"
RESOLVE: Final = "hitl:resolve"


class InstanceRequest(Protocol):
    @property
    def instance_id(self) -> str: ...


def allows(context: Context, permission: str) -> bool:
    """A permission that is limited to some labels counts if those of journeys are among them."""
    reach = context.access.reach(permission)
    labels = [journeys.INSTANCE, *([journeys.TASK] if permission == RESOLVE else [])]
    return reach is not None and reach.covers_node(labels)


def require(context: Context, *any_of: str) -> None:
    if not any(allows(context, permission) for permission in any_of):
        context.access.require(any_of[0])
        raise PermissionDenied(
            f"this key's permission {any_of[0]} does not cover the label {journeys.INSTANCE!r}"
        )


@asynccontextmanager
async def reading(
    context: Context, options: ReadOptions | None = None
) -> AsyncIterator[Transaction]:
    async with context.reading(options or ReadOptions()) as transaction:
        with transaction.as_engine():
            yield transaction


def instance_id_of(request: InstanceRequest) -> str:
    return check_id(request.instance_id, "instance_id")


def check_state(message: "MessageMap[str, value_pb2.Value]", field: str) -> Properties:
    return check_size(check_patch(message), field, JOURNEY_STATE_MAX_BYTES)


def check_text(text: str, field: str, max_bytes: int) -> str:
    if len(text.encode()) > max_bytes:
        raise InvalidArgument(f"{field} takes at most {max_bytes >> 10} KiB", field=field)
    return text


def check_fraction(number: float, field: str) -> float:
    if not 0 <= number <= 1:
        raise InvalidArgument(f"{field} is from 0 to 1, not {number}", field=field)
    return number
