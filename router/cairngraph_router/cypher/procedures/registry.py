"""What a procedure is, and the table in which a statement finds it by name."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Final, TypeAlias

from cairngraph_core.cypher.values import Type
from cairngraph_router.cypher.run import Row, Run

# Takes the arguments of a batch of calls, and returns the rows of each.
Body: TypeAlias = Callable[[Run, list[Row]], Awaitable[list[list[Row]]]]


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    type: Type  # null is always allowed
    optional: bool = False  # a call may end before it, and it is then null

    @property
    def accepted(self) -> Type:
        return self.type | Type.INTEGER if Type.FLOAT in self.type else self.type


@dataclass(frozen=True, slots=True)
class Procedure:
    """One that has no `columns` leaves the rows as they are."""

    name: str
    parameters: tuple[Field, ...]
    columns: tuple[Field, ...]
    call: Body

    @property
    def required(self) -> list[Field]:
        return [field for field in self.parameters if not field.optional]


PROCEDURES: Final[dict[str, Procedure]] = {}  # by name, in lower case


def register(procedure: Procedure) -> None:
    PROCEDURES[procedure.name.lower()] = procedure


def lookup(name: str) -> Procedure | None:
    return PROCEDURES.get(name.lower())
