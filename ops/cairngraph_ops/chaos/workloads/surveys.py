"""Judges snapshots of a whole graph: each by itself, and against the changes made around it."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from cairngraph_ops.chaos.history import NEVER, Anomaly, Operation


@dataclass(frozen=True, slots=True, order=True)
class Link:
    name: str
    source: str
    target: str


@dataclass(frozen=True, slots=True)
class Add:
    name: str
    endpoints: tuple[str, ...] = ()  # of an edge


@dataclass(frozen=True, slots=True)
class Remove:
    """Deletes an edge, or a node with its edges."""

    name: str


@dataclass(slots=True, repr=False)
class Survey:
    places: list[str] = field(default_factory=list)
    outgoing: list[Link] = field(default_factory=list)
    incoming: list[Link] = field(default_factory=list)
    count: int = 0  # of the edges, found without starting from a node

    def __repr__(self) -> str:
        return "Survey"


Change: TypeAlias = Add | Remove


@dataclass(frozen=True, slots=True)
class _Lifetime:
    """When a node or an edge may exist, and when it must."""

    name: str
    may_from_ns: int
    must_from_ns: int
    must_until_ns: int
    may_until_ns: int


def check_surveys(history: Sequence[Operation[Change | Survey]]) -> Iterator[Anomaly]:
    lifetimes = {lifetime.name: lifetime for lifetime in _lifetimes(history)}
    coming = deque(sorted(lifetimes.values(), key=lambda lifetime: lifetime.must_from_ns))
    due: list[_Lifetime] = []
    for operation in history:
        survey = operation.action
        if not (operation.ok and isinstance(survey, Survey)):
            continue
        for kind, detail in _inconsistencies(survey):
            yield Anomaly(kind, f"{detail} in {operation}")
        while coming and coming[0].must_from_ns < operation.start_ns:
            due.append(coming.popleft())
        due = [lifetime for lifetime in due if lifetime.must_until_ns > operation.start_ns]
        present = {*survey.places, *(link.name for link in survey.outgoing)}
        for lifetime in due:
            if lifetime.must_until_ns > operation.end_ns and lifetime.name not in present:
                yield Anomaly("lost write", f"{lifetime.name} is not in {operation}")
        for name in sorted(present):
            if name not in lifetimes or lifetimes[name].may_from_ns > operation.end_ns:
                yield Anomaly("failed write took effect", f"{name} is in {operation}")
            elif lifetimes[name].may_until_ns < operation.start_ns:
                yield Anomaly("lost delete", f"{name} is in {operation}")


def _inconsistencies(survey: Survey) -> Iterator[tuple[str, str]]:
    outgoing, incoming = set(survey.outgoing), set(survey.incoming)
    for link in sorted(outgoing | incoming):
        if link.source not in survey.places or link.target not in survey.places:
            yield "dangling edge", str(link)
        elif link not in outgoing or link not in incoming:
            yield "one-sided edge", f"only one end has {link}"
    for name, copies in Counter(link.name for link in survey.outgoing).items():
        if copies > 1:
            yield "doubled write", f"{copies} edges are {name}"
    if survey.count != len(survey.outgoing):
        yield "dangling edge", f"{survey.count} are counted and {len(survey.outgoing)} reached"


def _lifetimes(history: Sequence[Operation[Change | Survey]]) -> Iterator[_Lifetime]:
    asked_ns: dict[str, int] = {}
    done_ns: dict[str, int] = {}
    for operation in history:
        if isinstance(remove := operation.action, Remove) and not operation.failed:
            asked_ns.setdefault(remove.name, operation.start_ns)
            if operation.ok:
                done_ns.setdefault(remove.name, operation.end_ns)
    for operation in history:
        if isinstance(add := operation.action, Add) and not operation.failed:
            needs = (add.name, *add.endpoints)
            yield _Lifetime(
                add.name,
                may_from_ns=operation.start_ns,
                must_from_ns=operation.end_ns if operation.ok else NEVER,
                must_until_ns=min(asked_ns.get(name, NEVER) for name in needs),
                may_until_ns=min(done_ns.get(name, NEVER) for name in needs),
            )
