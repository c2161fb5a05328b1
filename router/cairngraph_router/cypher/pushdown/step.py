"""The step that stands for those that servers run."""

from dataclasses import dataclass
from enum import Enum, auto

from cairngraph_core.model.pipelines import Search
from cairngraph_router.cypher import plan as p
from cairngraph_router.cypher import syntax as s


class Kind(Enum):
    VALUE = auto()
    NODE = auto()
    EDGE = auto()


class Use(Enum):
    """What a pipeline takes a constant for."""

    OPERAND = auto()
    LIST = auto()
    IDS = auto()
    COUNT = auto()
    LABEL = auto()
    VECTOR = auto()
    HITS = auto()


@dataclass(frozen=True, slots=True)
class Constant:
    expression: s.Expression
    use: Use


@dataclass(frozen=True, slots=True)
class Merger:
    """An aggregation whose partial results the router puts together."""

    call: s.FunctionCall
    kind: Kind  # of its argument


@dataclass(frozen=True, slots=True)
class Shipment:
    pipeline: bytes
    constants: tuple[Constant, ...]
    kinds: tuple[Kind, ...]  # of the columns in a batch
    with_records: tuple[int, ...]  # the places of those that a batch has records for
    mergers: tuple[Merger, ...] | None  # None unless the pipeline aggregates
    search: Search | None  # its source, if that is one
    counters: tuple[int, ...]  # for each step of the plan, the pipeline's step with the same rows


@dataclass(frozen=True)
class Pushed(p.Step):
    """The first step of its plan. Gives the rows of `plan`, less some that the next would drop."""

    plan: p.Subplan  # which has no imports, and no column of origins
    shipment: Shipment

    def columns(self, incoming: p.Columns) -> p.Columns:
        return p.columns_of(self.plan.steps, incoming)

    def details(self) -> str:
        return "to the servers, unless inside a transaction"
