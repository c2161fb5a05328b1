"""Seeded random nets, judged by the soundness check and by a search of every marking."""

import itertools
import random
from collections import Counter

from cairngraph.errors import InvalidArgument
from cairngraph.v1.journey_definition_pb2 import (
    LATE_BRANCHES_FINISH,
    SOUNDNESS_FAULT_KIND_TOKEN_LEFT_BEHIND,
    JourneyDefinition,
    StageSpec,
)
from cairngraph_router.journeys.net import Net, Trigger, find_faults
from cairngraph_router.journeys.net.edges import edges_of

from .oracle import Oracle, Unsound


class Builder:
    """Grows a net from blocks that keep it sound. A `plain` one has no way to cancel a branch."""

    def __init__(self, seed, *, plain=False, late=False):
        self.random = random.Random(seed)
        self.plain, self.late = plain, late
        self.numbers = itertools.count()
        self.stages = [StageSpec(name="end")]
        self.block("end", self.random.randint(3, 9), may_cancel=not plain)

    def definition(self):
        return JourneyDefinition(journey_type="random", stages=reversed(self.stages))

    def add(self, **fields):
        self.stages.append(StageSpec(name=f"s{next(self.numbers)}", **fields))
        return self.stages[-1]

    def block(self, way_out, size, may_cancel):
        """Add stages that lead to `way_out`, and return the name of the first."""
        shape = self.random.choice(["sequence", "choice", "cycle", "fork", "fork"])
        if size <= 1:
            stage = self.add(transitions=[{"to": way_out}])
            if may_cancel and way_out != "end" and self.random.random() < 0.15:
                stage.transitions.add(to="end", cancels_others=True)
            return stage.name
        if shape == "sequence":
            return self.block(self.block(way_out, size // 2, may_cancel), size // 2, may_cancel)
        if shape == "choice":
            ways = [{"to": self.block(way_out, size // 2, may_cancel)} for _ in range(2)]
            return self.add(transitions=ways).name
        if shape == "cycle":
            last = self.add(transitions=[{"to": way_out}])
            first = self.block(last.name, size - 1, may_cancel)
            last.transitions.add(to=first)
            return first
        return self.fork(way_out, size, may_cancel)

    def fork(self, join, size, may_cancel):
        count = self.random.randint(2, 3)
        late = self.late and self.random.random() < 0.6
        branches = [self.block(join, size // count, may_cancel and not late) for _ in range(count)]
        stage = self.add(fork={"branches": branches, "join": join})
        if not self.plain:
            stage.fork.quorum = self.random.randint(1, count)
            stage.fork.late = LATE_BRANCHES_FINISH if late else 0
            for other in self.stages:
                if other.name in branches and other.transitions and self.random.random() < 0.3:
                    other.on_rejection.to = stage.on_no_quorum.to = join
        return stage.name

    def damage(self):
        """Redirect, add or drop a few edges, which may or may not leave it sound."""
        for _ in range(self.random.randint(1, 2)):
            stage, target = self.random.choice(self.stages[1:]), self.random.choice(self.stages)
            how = self.random.choice(["redirect", "add", "drop"])
            if stage.HasField("fork"):
                if how == "redirect":
                    stage.fork.join = target.name
                elif how == "drop":
                    stage.ClearField("on_no_quorum")
                elif not self.plain:
                    stage.sla.breach_milliseconds, stage.on_breach.to = 1, target.name
                continue
            if how != "add" and stage.transitions:
                del stage.transitions[self.random.randrange(len(stage.transitions))]
            if how != "drop":
                stage.transitions.add(to=target.name)
        return self


def sample(seeds, *, damaged, **style):
    for seed in range(seeds):
        builder = Builder(seed, **style)
        definition = (builder.damage() if damaged else builder).definition()
        try:
            yield seed, definition, find_faults(definition)
        except InvalidArgument:
            assert damaged, seed


def firings(net):
    """Yield every marking that can be reached, with each firing that it allows."""
    markings = [net.start().marking]
    seen = set(markings)
    for marking in markings:
        for name in marking.stages:
            possible = [net.advance(marking, name, each.to) for each in net.transitions(name)]
            for trigger in Trigger.REJECTION, Trigger.BREACH:
                if net.failure_edge(name, trigger):
                    possible.append(net.fail(marking, name, trigger))
            for firing in possible:
                yield marking, firing
                if firing.marking not in seen:
                    seen.add(firing.marking)
                    markings.append(firing.marking)


def test_what_is_accepted_is_sound_and_plays_as_the_oracle_does():
    accepted = 0
    for damaged in False, True:
        for seed, definition, faults in sample(300, damaged=damaged):
            if not faults:
                net = Net(definition)
                reached = [net.start(), *(firing for _, firing in firings(net))]
                markings = {frozenset(firing.marking.stages) for firing in reached}
                assert markings == Oracle(definition).markings(), seed
                accepted += 1
    assert accepted > 250


def test_what_is_refused_is_unsound_or_shares_a_stage_between_branches():
    kinds = Counter()
    for seed, definition, faults in sample(1000, damaged=True, plain=True):
        kinds.update({fault.kind for fault in faults})
        if faults and faults[0].kind != SOUNDNESS_FAULT_KIND_TOKEN_LEFT_BEHIND:
            try:
                Oracle(definition).markings()
            except Unsound:
                continue
            raise AssertionError(f"seed {seed} is sound, but: {faults[0].message}")
    assert len(kinds) == 4
    assert min(kinds.values()) > 10


def test_nets_built_from_sound_blocks_are_accepted():
    assert [seed for seed, _, faults in sample(300, damaged=False, plain=True) if faults] == []


def test_a_fault_has_a_path_that_the_net_can_walk():
    for seed, definition, faults in sample(500, damaged=True):
        onward = {
            stage.name: {*stage.fork.branches, *(edge.target for edge in edges_of(stage))}
            for stage in definition.stages
        }
        for path in (fault.path for fault in faults if fault.path):
            assert path[0] == definition.stages[0].name, seed
            assert all(after in onward[before] for before, after in itertools.pairwise(path)), seed


def test_a_firing_accounts_for_every_token_even_with_late_branches():
    outlived = 0
    for seed, definition, faults in sample(300, damaged=False, late=True):
        if faults:
            continue
        net, before_of, can_end = Net(definition), {}, []
        for before, firing in firings(net):
            tokens = Counter(before.stages)
            tokens.subtract(firing.left + firing.withdrawn)
            assert min(tokens.values()) >= 0, seed
            tokens.update(firing.entered)
            assert +tokens == Counter(set(firing.marking.stages)), seed
            if firing.finished:
                assert (firing.marking.stages, firing.marking.arrived) == (("end",), ()), seed
                can_end.append(firing.marking)
            outlived += len(before.stages) > 1 and not net.stage(before.stage).fork.branches
            before_of.setdefault(firing.marking, set()).add(before)
        for marking in can_end:
            can_end += before_of.pop(marking, ())
        assert not before_of, seed
    assert outlived > 100
