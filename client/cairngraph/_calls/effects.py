"""What an operation can ask its engine to do. An `Attempt` is yielded as it is, to be exchanged."""

import functools
import inspect
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar, get_args

from google.protobuf.message import Message

from cairngraph._transport.session import Attempt


@dataclass(frozen=True)
class Sleep:
    seconds: float


@dataclass(frozen=True)
class Block:
    """Call a function that blocks, and send back its result."""

    function: Callable[[], object]


@dataclass(frozen=True)
class PlainCall(Block):
    """A `Block` that makes one RPC outside the session. An engine inside a router needs no RPC."""

    method: str
    request: Message
    timeout_seconds: float


@dataclass(frozen=True)
class Invoke:
    """Call the user's code, which the async engine awaits, and send back its result."""

    function: Callable[[], Any]


Effect: TypeAlias = Attempt | Sleep | Block | Invoke
Result = TypeVar("Result")
Steps: TypeAlias = Generator[Effect, Any, Result]


def present_as(
    method: Callable[..., object], operation: Callable[..., Steps[Any]], returns: type | None = None
) -> None:
    """Give `method` the name, documentation and signature that `operation` has for its callers."""
    functools.update_wrapper(method, operation, assigned=("__name__", "__doc__"))
    method.__qualname__ = method.__name__
    signature = inspect.signature(operation)
    scope, *parameters = signature.parameters.values()
    vars(method)["__signature__"] = signature.replace(
        parameters=[scope.replace(name="self", annotation=scope.empty), *parameters],
        return_annotation=returns or get_args(signature.return_annotation)[-1],
    )
