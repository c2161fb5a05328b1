"""What a function is, and the table in which a statement finds it by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Final, Protocol, TypeVar

from cairngraph.errors import CairnGraphError
from cairngraph_core.cypher import faults
from cairngraph_core.cypher.values import Node, Type, Value, describe

F = TypeVar("F", bound=Callable[..., Value])


@dataclass
class Environment:
    """All that a function may know besides its arguments.

    Attributes:
        now_ns: The statement's clock, in nanoseconds since 1970. It stands still.
        seed: Of the random numbers, so that a statement that is run again draws the same ones.
        node: Gives the handle of a node by its id.
    """

    now_ns: int
    seed: bytes
    node: Callable[[str], Node] = Node

    @cached_property
    def random(self) -> Random:
        return Random(self.seed)


@dataclass(frozen=True, slots=True)
class Signature:
    name: str
    parameters: tuple[Type, ...]
    returns: Type
    optional: int = 0  # how many of the last parameters may be left out
    variadic: bool = False  # the last parameter may be repeated

    def takes(self, count: int) -> bool:
        most = len(self.parameters)
        return most - self.optional <= count and (self.variadic or count <= most)

    def parameter(self, position: int) -> Type:
        return self.parameters[min(position, len(self.parameters) - 1)]


@dataclass(frozen=True, slots=True)
class Function:
    """A scalar function.

    Attributes:
        call: Takes the `Environment` and then the arguments, whose types it checks.
        constant: Its result depends on its arguments alone, so a planner may fold or move it.
        stable: It depends on them and the clock alone, so it holds for a whole statement.
        reads_records: It reads the labels or the properties of the entities that it is given.
    """

    signature: Signature
    call: Callable[..., Value]
    constant: bool
    stable: bool
    reads_records: bool


class Accumulator(Protocol):
    """One group's running result."""

    def add(self, value: Value, /, *settings: Value) -> None:
        """Take one row's arguments. The caller leaves out the rows in which `value` is null."""

    def state(self) -> Value:
        """Return what has been added so far, for another accumulator to merge."""

    def merge(self, state: Value, /) -> None: ...

    def result(self) -> Value: ...


@dataclass(frozen=True, slots=True)
class Aggregate:
    """An aggregating function. If it `keeps_values`, its memory grows with its input."""

    signature: Signature
    start: Callable[[], Accumulator]
    keeps_values: bool = False


FUNCTIONS: Final[dict[str, Function | Aggregate]] = {}  # by name, in lower case


def lookup(name: str) -> Function | Aggregate | None:
    return FUNCTIONS.get(name.lower())


def scalar(
    name: str,
    *parameters: Type,
    returns: Type,
    optional: int = 0,
    variadic: bool = False,
    takes_null: bool = False,
    takes_environment: bool = False,
    stable: bool = True,
    reads_records: bool = False,
) -> Callable[[F], F]:
    """Register a function. Unless it `takes_null`, a null argument makes its result null."""
    signature = Signature(name, parameters, returns, optional, variadic)

    def register(body: F) -> F:
        call = _checked(signature, body, takes_null, takes_environment)
        FUNCTIONS[name.lower()] = Function(
            signature, call, not takes_environment, stable, reads_records
        )
        return body

    return register


def wrong_argument(name: str, wanted: Type, value: Value) -> CairnGraphError:
    return faults.type_error(
        f"{name}() takes {wanted.describe()}, not {describe(value)}", "InvalidArgumentValue"
    )


def _checked(
    signature: Signature, body: Callable[..., Value], takes_null: bool, takes_environment: bool
) -> Callable[..., Value]:
    classes = [parameter.classes for parameter in signature.parameters]
    last = len(classes) - 1

    def call(environment: Environment, *arguments: Value) -> Value:
        for position, value in enumerate(arguments):
            if value is None:
                if not takes_null:
                    return None
            elif type(value) not in classes[position if position < last else last]:
                raise wrong_argument(signature.name, signature.parameter(position), value)
        return body(environment, *arguments) if takes_environment else body(*arguments)

    return call
