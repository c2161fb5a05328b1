"""A plan that is being written."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count

from cairngraph_router.cypher import plan as p
from cairngraph_router.cypher import syntax as s


@dataclass(slots=True)
class Draft:
    columns: p.Columns = ()
    imports: p.Columns = ()
    outer: p.Columns = ()  # those of the imports that outlive WITH
    steps: list[p.Step] = field(default_factory=list)
    numbers: Iterator[int] = field(default_factory=lambda: count(1))

    @property
    def variables(self) -> list[str]:
        return [name for name in dict.fromkeys(self.columns) if not name.startswith(p.HIDDEN)]

    def add(self, step: p.Step) -> None:
        self.steps.append(step)
        self.columns = step.columns(self.columns)

    def keep(self, predicates: Iterable[s.Expression]) -> None:
        self.steps += map(p.Filter, predicates)

    def hidden_name(self) -> str:
        return f"{p.HIDDEN}{next(self.numbers)}"

    def inner(self, imports: Iterable[str], *, lasting: bool = True) -> "Draft":
        """Begin a subplan."""
        names = tuple(imports)
        return Draft((p.ORIGIN, *names), names, names if lasting else (), [], self.numbers)

    def as_subplan(self) -> p.Subplan:
        return p.Subplan(self.imports, tuple(self.steps))


def passed_on(names: Iterable[str]) -> tuple[s.Item, ...]:
    return tuple(s.Item(name, s.Variable(name)) for name in names)
