"""The variables that a part of a query can see."""

from dataclasses import dataclass, field, replace
from typing import Self

from cairngraph.errors import CairnGraphError
from cairngraph.limits import QUERY_MAX_NAMES
from cairngraph_core.cypher.faults import syntax_error
from cairngraph_core.cypher.values import Type
from cairngraph_router.cypher.syntax import Syntax


@dataclass(slots=True)
class _Tally:
    names: int = 0


@dataclass(slots=True)
class Scope:
    text: str
    types: dict[str, Type] = field(default_factory=dict)
    outer: dict[str, Type] = field(default_factory=dict)  # a subquery's imports, which outlive WITH
    tally: _Tally = field(default_factory=_Tally)  # one for all the scopes of a statement

    def with_locals(self, types: dict[str, Type]) -> Self:
        return replace(self, types=self.types | types)

    def only(self, types: dict[str, Type]) -> Self:
        return replace(self, types=self.outer | types)

    def inner(self, imports: dict[str, Type]) -> Self:
        return replace(self, types=dict(imports), outer=dict(imports))

    def lookup(self, name: str, place: Syntax) -> Type:
        if name not in self.types:
            raise self.fault("UndefinedVariable", f"the variable `{name}` is not defined", place)
        return self.types[name]

    def declare(self, name: str | None, declared: Type, place: Syntax) -> None:
        if name in self.types:
            message = f"the variable `{name}` is already defined"
            raise self.fault("VariableAlreadyBound", message, place)
        if name is not None:
            self.types[name] = declared

    def bind(self, name: str | None, wanted: Type, place: Syntax) -> None:
        """Declare a variable of a pattern, or check that the one with its name can stand there."""
        if name is not None and not wanted.admits(actual := self.types.setdefault(name, wanted)):
            message = f"`{name}` is {actual.describe()}, but is used as {wanted.describe()}"
            raise self.fault("VariableTypeConflict", message, place)

    def count_names(self, count: int, place: Syntax) -> None:
        """Bound the work of planning, which for each clause grows with the columns before it."""
        self.tally.names += count
        if self.tally.names > QUERY_MAX_NAMES:
            message = (
                f"a statement has at most {QUERY_MAX_NAMES:,} nodes, relationships and columns;"
                " pass the data as a parameter and UNWIND it"
            )
            raise self.fault("StatementTooLarge", message, place)

    def fault(self, code: str, message: str, place: Syntax) -> CairnGraphError:
        return syntax_error(code, message, self.text, place.at)
