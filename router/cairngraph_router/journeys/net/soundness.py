"""Whether every run of a net can end, with no token left over, and every stage can take part.

Branches share no stage, so each is judged alone by what it can come to: an arrival that counts, one
that does not, or a cancellation of the whole. Those outcomes say which edges of its fork can fire,
and so forks are judged from the innermost out.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from cairngraph import limits
from cairngraph.errors import InvalidArgument
from cairngraph.v1.journey_definition_pb2 import (
    LATE_BRANCHES_FINISH,
    SOUNDNESS_FAULT_KIND_DEAD_END,
    SOUNDNESS_FAULT_KIND_DEADLOCK,
    SOUNDNESS_FAULT_KIND_TOKEN_LEFT_BEHIND,
    SOUNDNESS_FAULT_KIND_UNREACHABLE_STAGE,
    JourneyDefinition,
    SoundnessFault,
    SoundnessFaultKind,
)
from cairngraph_router.journeys.net.edges import Edge, Trigger, quorum_of
from cairngraph_router.journeys.net.layout import Layout, Trespass, depth_of
from cairngraph_router.journeys.net.validation import validate

_FAULTS_SHOWN = 3
_FAULTS_MAX = 20
_HEADINGS = {
    SOUNDNESS_FAULT_KIND_UNREACHABLE_STAGE: "Unreachable stage",
    SOUNDNESS_FAULT_KIND_DEAD_END: "Dead end",
    SOUNDNESS_FAULT_KIND_DEADLOCK: "Deadlock",
    SOUNDNESS_FAULT_KIND_TOKEN_LEFT_BEHIND: "Token left behind",
}


def check(definition: JourneyDefinition) -> None:
    """Raise `InvalidArgument` unless the definition is valid and sound."""
    if faults := find_faults(definition):
        shown = [fault.message for fault in faults[:_FAULTS_SHOWN]]
        if len(faults) > _FAULTS_SHOWN:
            shown.append("There are more faults.")
        message = f"The journey {definition.journey_type!r} is not sound. " + " ".join(shown)
        raise InvalidArgument(message, field="stages")


def find_faults(definition: JourneyDefinition) -> list[SoundnessFault]:
    """Return the first few faults. Raise `InvalidArgument` if the definition is not valid."""
    validate(definition)
    layout = Layout(definition)
    for name, branch in layout.branch_of.items():
        if depth_of(branch) > limits.FORK_MAX_DEPTH:
            message = f"The stage {name!r} is inside more than {limits.FORK_MAX_DEPTH} forks."
            raise InvalidArgument(message, field="stages")
    # What a branch can come to has no meaning until every branch keeps to its own stages.
    return _first(_strays(layout)) or _first(_Flow(layout).faults())


def _first(faults: Iterable[SoundnessFault]) -> list[SoundnessFault]:
    return [fault for fault, _ in zip(faults, range(_FAULTS_MAX), strict=False)]


def _fault(kind: SoundnessFaultKind.ValueType, path: Sequence[str], why: str) -> SoundnessFault:
    message = f"{_HEADINGS[kind]}: {why}. Path: {' -> '.join(path)}."
    return SoundnessFault(kind=kind, stage=path[-1], path=path, message=message)


def _strays(layout: Layout) -> Iterator[SoundnessFault]:
    """Yield the ways in which a token can get out of its branch without being joined."""
    kind = SOUNDNESS_FAULT_KIND_TOKEN_LEFT_BEHIND
    for trespass in layout.trespasses:
        path = [*layout.path_to(trespass.source), trespass.target]
        yield _fault(kind, path, _describe(layout, trespass))
    for name, branch in layout.branch_of.items():
        if branch and not layout.edges[name]:
            why = (
                f"the branch {branch.name!r} can end the journey in {name!r} while {branch.fork!r} "
                f"waits for it. Lead it to the join, {branch.join!r}, or set cancels_others"
            )
            yield _fault(kind, layout.path_to(name), why)
        for edge in layout.edges[name]:
            if edge.cancels_others and (fork := _outlived_fork(layout, name)):
                why = (
                    f"{name!r} may still be running after {fork!r} has joined, too late for "
                    "cancels_others. Have that fork cancel its late branches"
                )
                yield _fault(kind, [*layout.path_to(name), edge.target], why)


def _describe(layout: Layout, trespass: Trespass) -> str:
    branch, owner = trespass.branch, layout.branch_of[trespass.target]
    home = f"the branch {owner.name!r} of {owner.fork!r}" if owner else "the journey outside it"
    if branch is None:
        return f"{trespass.target!r} is entered from outside, but belongs to {home}"
    return (
        f"the branch {branch.name!r} of {branch.fork!r} can enter {trespass.target!r}, which "
        f"belongs to {home}, without passing its join, {branch.join!r}. "
        "Lead it to the join, or set cancels_others"
    )


def _outlived_fork(layout: Layout, name: str) -> str | None:
    for branch in layout.around(name):
        stage = layout.stages[branch.fork]
        if stage.fork.late == LATE_BRANCHES_FINISH and quorum_of(stage) < len(stage.fork.branches):
            return branch.fork
    return None


class _Flow:
    """The edges that can fire, in a net whose branches keep to their own stages."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._live = {name: layout.edges[name] for name in layout.branch_of}
        self._deadlocks: dict[str, SoundnessFault] = {}
        forks = [name for name in self._live if layout.stages[name].HasField("fork")]
        for name in sorted(forks, key=lambda name: -depth_of(layout.branch_of[name])):
            self._judge_fork(name)

    def _judge_fork(self, name: str) -> None:
        stage = self._layout.stages[name]
        quorum, join = quorum_of(stage), stage.fork.join
        counting, failing = 0, []
        for first in stage.fork.branches:
            arrivals = list(self._arrivals(first))
            counting += any(edge.counts for _, edge in arrivals)
            failing += [source for source, edge in arrivals if not edge.counts][:1]
        can_miss = len(failing) > len(stage.fork.branches) - quorum
        dead = {Trigger.JOIN: counting < quorum, Trigger.NO_QUORUM: not can_miss}
        self._live[name] = tuple(edge for edge in self._live[name] if not dead.get(edge.trigger))
        if counting < quorum:
            path = self._layout.path_to(name)
            why = f"{join!r} waits for {quorum} branches of {name!r}, and {counting} can arrive"
        elif can_miss and not stage.HasField("on_no_quorum"):
            path = [*self._layout.path_to(failing[0]), join]
            why = (
                f"{join!r} waits for {quorum} branches of {name!r}, and a branch that comes by a "
                f"failure edge does not count. Give {name!r} an on_no_quorum"
            )
        else:
            return
        self._deadlocks[name] = _fault(SOUNDNESS_FAULT_KIND_DEADLOCK, path, why)

    def _arrivals(self, first: str) -> Iterator[tuple[str, Edge]]:
        """Yield the edges by which a branch can reach its join."""
        inside, seen = [first], {first}
        for name in inside:
            for edge in self._live[name]:
                if self._layout.arrives(name, edge):
                    yield name, edge
                elif not edge.cancels_others and edge.target not in seen:
                    seen.add(edge.target)
                    inside.append(edge.target)

    def faults(self) -> Iterator[SoundnessFault]:
        layout = self._layout
        onward = {
            name: [edge.target for edge in edges if not layout.arrives(name, edge)]
            + list(layout.stages[name].fork.branches)
            for name, edges in self._live.items()
        }
        reached = _closure([layout.first], onward)
        deadlocks = [fault for name, fault in self._deadlocks.items() if name in reached]
        yield from deadlocks
        trapped = reached - self._able_to_finish()
        for name in _innermost(trapped, onward):
            if name not in self._deadlocks:
                yield self._trap(name)
        for name in layout.stages:
            # A stage behind a join that never fires has been accounted for.
            if name not in reached and not (deadlocks and name in layout.branch_of):
                kind = SOUNDNESS_FAULT_KIND_UNREACHABLE_STAGE
                message = f"{_HEADINGS[kind]}: no run from {layout.first!r} enters {name!r}."
                yield SoundnessFault(kind=kind, stage=name, message=message)

    def _able_to_finish(self) -> set[str]:
        """Return the stages whose token can reach an end or, in a branch, get out of it."""
        layout = self._layout
        done = [name for name in self._live if not layout.edges[name]]
        backward = defaultdict(list)
        for name, edges in self._live.items():
            for edge in edges:
                if layout.arrives(name, edge):
                    done.append(name)
                else:
                    backward[edge.target].append(name)
        return _closure(done, backward)

    def _trap(self, name: str) -> SoundnessFault:
        path, branch = self._layout.path_to(name), self._layout.branch_of[name]
        if branch:
            why = f"from {name!r}, the branch {branch.name!r} never reaches {branch.join!r}"
            return _fault(SOUNDNESS_FAULT_KIND_DEADLOCK, path, why)
        if ends := [end for end, edges in self._layout.edges.items() if not edges]:
            why = f"no end can be reached from {name!r}. Give it a way to one, such as {ends[0]!r}"
        else:
            why = (
                "every stage has a way out, so no run could ever end. Add an end, a stage with no "
                f"transitions, and a transition to it from {name!r} or a stage after it. A run "
                "may still cycle for as long as it likes"
            )
        return _fault(SOUNDNESS_FAULT_KIND_DEAD_END, path, why)


def _innermost(trapped: set[str], onward: Mapping[str, Sequence[str]]) -> list[str]:
    """Return one stage of each trap, and none of those that only lead into one."""
    within = {name: trapped.intersection(targets) for name, targets in onward.items()}
    ahead = {name: _closure([name], within) for name in onward if name in trapped}
    chosen: list[str] = []
    # A stage that only leads into a trap has more ahead of it than the trap's own stages have.
    for name in sorted(ahead, key=lambda name: len(ahead[name])):
        if ahead[name].isdisjoint(chosen):
            chosen.append(name)
    return chosen


def _closure(starts: Iterable[str], links: Mapping[str, Iterable[str]]) -> set[str]:
    found = set(starts)
    pending = list(found)
    while pending:
        fresh = set(links.get(pending.pop(), ())) - found
        found |= fresh
        pending.extend(fresh)
    return found
