"""The variables that a part of a query can see."""

from dataclasses import dataclass, field, replace
from typing import Self

from cairngraph.errors import CairnGraphError
from cairngraph_core.cypher.faults import syntax_error
from cairngraph_core.cypher.values import Type
from cairngraph_router.cypher.syntax import Syntax


@dataclass(slots=True)
class Scope:
    text: str
    types: dict[str, Type] = field(default_factory=dict)
    outer: dict[str, Type] = field(default_factory=dict)  # a subquery's imports, which outlive WITH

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

    def fault(self, code: str, message: str, place: Syntax) -> CairnGraphError:
        return syntax_error(code, message, self.text, place.at)
