"""The ways out of a stage."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Final

from cairngraph.v1.journey_definition_pb2 import StageSpec, Transition


class Trigger(StrEnum):
    """Why a token moves."""

    START = "start"
    ADVANCE = "advance"
    FORK = "fork"
    JOIN = "join"
    TIMEOUT = "timeout"
    SCHEMA_VIOLATION = "schema_violation"
    FAILURE = "failure"
    REJECTION = "rejection"
    BREACH = "breach"
    NO_QUORUM = "no_quorum"


STEP_FAILURES: Final = (Trigger.TIMEOUT, Trigger.SCHEMA_VIOLATION, Trigger.FAILURE)
FAILURES: Final = (*STEP_FAILURES, Trigger.REJECTION, Trigger.BREACH, Trigger.NO_QUORUM)


@dataclass(frozen=True, slots=True)
class Edge:
    """One way out of a stage."""

    trigger: Trigger
    target: str
    cancels_others: bool = False

    @property
    def counts(self) -> bool:
        """Whether a branch that reaches its join this way counts towards the quorum."""
        return self.trigger not in FAILURES


def transitions_of(stage: StageSpec) -> tuple[Transition, ...]:
    """Return the transitions that a caller may ask for, with those that a parliament implies."""
    transitions = {transition.to: transition for transition in stage.transitions}
    if stage.HasField("parliament"):
        for target in stage.parliament.approved, stage.parliament.rejected, stage.parliament.gate:
            transitions.setdefault(target, Transition(to=target))
    return tuple(transitions.values())


def failure_edges_of(stage: StageSpec) -> dict[Trigger, Transition]:
    fields = {f"on_{trigger}": trigger for trigger in FAILURES}
    return {fields[field.name]: edge for field, edge in stage.ListFields() if field.name in fields}


def edges_of(stage: StageSpec) -> tuple[Edge, ...]:
    """Return every way in which the stage's token can leave. An end has none."""
    edges = [Edge(Trigger.ADVANCE, each.to, each.cancels_others) for each in transitions_of(stage)]
    if stage.HasField("fork"):
        edges.append(Edge(Trigger.JOIN, stage.fork.join))
    for trigger, failure in failure_edges_of(stage).items():
        edges.append(Edge(trigger, failure.to, failure.cancels_others))
    return tuple(edges)


def quorum_of(stage: StageSpec) -> int:
    return stage.fork.quorum or len(stage.fork.branches)
