"""Soundness the slow way: a second token game, and a search of all its markings.

It shares nothing with the product. A marking is a tree: a token is `(stage, branches)`, and each
branch of a fork is a token, ARRIVED or FAILED. Late branches are always cancelled.
"""

from collections import Counter, defaultdict

ARRIVED, FAILED = "arrived", "failed"


class Unsound(Exception):
    pass


class Oracle:
    def __init__(self, definition):
        self.stages = {stage.name: stage for stage in definition.stages}
        self.first = definition.stages[0].name

    def markings(self):
        """Return the set of stages in each marking that can be reached, or raise `Unsound`."""
        pending, before = [self._enter(self.first, 0)], defaultdict(set)
        seen = set(pending)
        for token in pending:
            names = list(_names(token))
            if max(Counter(names).values()) > 1 or any(map(self._is_end, names[1:])):
                raise Unsound("a token is left behind")
            for move in self._moves(token):
                after = move[1] if move[0] == "inside" else self._enter(move[1], 0)
                before[after].add(token)
                if after not in seen:
                    seen.add(after)
                    pending.append(after)
        can_end = [token for token in seen if self._is_end(token[0])]
        for token in can_end:
            can_end += before.pop(token, ())
        if set(can_end) != seen:
            raise Unsound("a run cannot end")
        markings = {frozenset(_names(token)) for token in seen}
        if set().union(*markings) != set(self.stages):
            raise Unsound("a stage is never entered")
        return markings

    def _is_end(self, name):
        return not (self.stages[name].transitions or self.stages[name].fork.branches)

    def _enter(self, name, depth):
        if depth > len(self.stages):
            raise Unsound("a fork is its own branch")
        return name, tuple(self._enter(each, depth + 1) for each in self.stages[name].fork.branches)

    def _moves(self, token):
        """Yield ("inside", token), ("cancel", stage), or (ARRIVED or FAILED, stage) to leave."""
        name, branches = token
        stage = self.stages[name]
        for transition in stage.transitions:
            yield _leave(transition, ARRIVED)
        for field in "on_rejection", "on_breach":
            if stage.HasField(field):
                yield _leave(getattr(stage, field), FAILED)
        for index, branch in enumerate(branches):
            for kind, target in self._moves(branch) if isinstance(branch, tuple) else ():
                if kind == "cancel":
                    yield kind, target
                    continue
                if kind != "inside":
                    target = kind if target == stage.fork.join else self._enter(target, 0)
                yield self._settle(stage, (*branches[:index], target, *branches[index + 1 :]))

    def _settle(self, stage, branches):
        quorum = stage.fork.quorum or len(branches)
        if branches.count(ARRIVED) >= quorum:
            return ARRIVED, stage.fork.join
        if len(branches) - branches.count(FAILED) < quorum and stage.HasField("on_no_quorum"):
            return _leave(stage.on_no_quorum, FAILED)
        return "inside", (stage.name, branches)


def _leave(transition, kind):
    return "cancel" if transition.cancels_others else kind, transition.to


def _names(token):
    yield token[0]
    for branch in token[1]:
        if isinstance(branch, tuple):
            yield from _names(branch)
