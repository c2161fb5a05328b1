"""The token game, the soundness check, the rules of a definition, and a parliament's verdict."""

import re

import pytest

from cairngraph import limits
from cairngraph.errors import FailedPrecondition, InvalidArgument
from cairngraph.journey import (
    Assessor,
    Fork,
    JourneyDefinition,
    Parliament,
    SLAPolicy,
    StepContract,
    Transition,
)
from cairngraph.journey import StageSpec as Stage
from cairngraph_router.journeys.net import Net, Trigger, Vote, check, find_faults, tally

END = Stage("end")


def message(*stages):
    return JourneyDefinition("test", list(stages)).to_message()


def sound(*stages):
    check(message(*stages))
    return Net(message(*stages))


def panel(**fork):
    """Three branches, which may fail, and a join that may send them round again."""
    return sound(
        Stage("panel", fork=Fork(["a", "b", "c"], "tally", **fork), on_no_quorum="end"),
        *(Stage(name, ["tally"], on_rejection="tally") for name in "abc"),
        Stage("tally", ["panel", "end"]),
        END,
    )


def play(net, *moves):
    firing = net.start()
    for move in moves:
        source, target = move.split()
        if target == "fails":
            firing = net.fail(firing.marking, source, Trigger.REJECTION)
        else:
            firing = net.advance(firing.marking, source, target)
    return firing


def test_a_join_waits_for_all():
    assert play(panel()).entered == ("panel", "a", "b", "c")
    waiting = play(panel(), "a tally", "c tally")
    assert (waiting.marking.stages, waiting.entered) == (("panel", "b"), ())
    joined = play(panel(), "a tally", "c tally", "b tally")
    assert (joined.left, joined.entered) == (("b", "panel"), ("tally",))
    assert [move.trigger for move in joined.moves] == ["advance", "join"]


def test_late_branches_are_cancelled():
    joined = play(panel(quorum=2), "a tally", "c tally")
    assert (joined.marking.stages, joined.withdrawn) == (("tally",), ("b",))


def test_late_branches_may_finish_but_never_count_in_the_next_round():
    net, joined = panel(quorum=2, late="finish"), ("a tally", "c tally")
    assert play(net, *joined).marking.stages == ("tally", "b")
    absorbed = play(net, *joined, "b tally")
    assert (absorbed.marking.stages, absorbed.entered) == (("tally",), ())
    again = play(net, *joined, "tally panel")
    assert (again.withdrawn, again.marking) == (("b",), net.start().marking)
    ended = play(net, *joined, "tally end")
    assert (ended.withdrawn, ended.finished) == (("b",), True)


def test_a_failed_branch_does_not_count():
    net = panel(quorum=2)
    assert play(net, "a fails", "b tally").marking.stage == "panel"
    assert play(net, "a fails", "b tally", "c tally").marking.stage == "tally"
    missed = play(net, "a fails", "b fails")
    assert (missed.moves[-1].trigger, missed.withdrawn) == ("no_quorum", ("c",))


def test_a_caller_is_told_which_moves_there_are():
    net = panel()
    marking = net.start().marking
    with pytest.raises(InvalidArgument, match="'a', 'b', 'c' at once"):
        net.source(marking, "tally", None)
    with pytest.raises(FailedPrecondition, match="not in 'tally'"):
        net.source(marking, "end", "tally")
    with pytest.raises(FailedPrecondition, match=r"from 'a' to 'end'\. It can go to 'tally'"):
        net.advance(marking, "a", "end")
    with pytest.raises(FailedPrecondition, match="No caller can move it"):
        net.advance(marking, "panel", "tally")
    with pytest.raises(FailedPrecondition, match="has ended"):
        net.source(play(net, "a fails").marking, "tally", None)


FORK = Stage("fork", fork=Fork(["a", "b"], "end"))
B = Stage("b", ["end"])


@pytest.mark.parametrize(
    ("stages", "heading", "path"),
    [
        ([Stage("a", ["end"]), B, END], "Unreachable stage", ""),
        (
            [Stage("a", ["b", "end"]), Stage("b", ["c"]), Stage("c", ["c"]), END],
            "Dead end",
            "a b c",
        ),
        ([FORK, Stage("a", ["x", "end"]), Stage("x", ["x"]), B, END], "Deadlock", "fork a x"),
        ([FORK, Stage("a", ["end"], on_rejection="end"), B, END], "Deadlock", "fork a end"),
        ([FORK, Stage("a", ["end", "no"]), Stage("no"), B, END], "Token left behind", "fork a no"),
        ([FORK, Stage("a", ["end", "fork"]), B, END], "Token left behind", "fork a fork"),
        ([FORK, Stage("a", ["b"]), B, END], "Token left behind", "fork a b"),
    ],
)
def test_a_fault_is_named_with_a_path_to_it(stages, heading, path):
    (fault,) = find_faults(message(*stages))
    assert fault.message.startswith(heading)
    assert list(fault.path) == path.split()
    with pytest.raises(InvalidArgument, match=re.escape(" -> ".join(path.split()) or "'b'")):
        check(message(*stages))


def test_a_branch_may_end_the_journey_if_it_cancels_the_others():
    way_out = Transition("no", cancels_others=True)
    firing = play(sound(FORK, Stage("a", ["end", way_out]), Stage("no"), B, END), "a no")
    assert (set(firing.withdrawn), firing.finished) == ({"fork", "b"}, True)


def test_a_net_that_only_cycles_is_told_how_to_add_an_end():
    with pytest.raises(InvalidArgument, match=r"no run could ever end\. Add an end.* from 'open'"):
        sound(Stage("open", ["closed"]), Stage("closed", ["open"]))
    net = sound(Stage("open", ["closed"]), Stage("closed", ["open", "end"]), END)
    assert not play(net, "open closed", "closed open", "open closed").finished


def test_the_widest_and_the_deepest_nets_need_no_search_of_their_markings():
    names = [f"s{number}" for number in range(limits.JOURNEY_MAX_STAGES - 2)]
    branches = [Stage(name, ["end"]) for name in names]
    assert len(sound(Stage("f", fork=Fork(names, "end")), *branches, END).start().entered) == 255
    forks = [Stage(a, fork=Fork([b], "end")) for a, b in zip(names, [*names[1:], "b"], strict=True)]
    assert play(sound(*forks[-limits.FORK_MAX_DEPTH :], B, END), "b end").finished
    with pytest.raises(InvalidArgument, match="more than 16 forks"):
        sound(*forks, B, END)


GATE = Stage("human_review", ["approved"], requires_hitl=True)
VERDICTS = [GATE, Stage("approved"), Stage("rejected")]
SLA = SLAPolicy(hours=1)


@pytest.mark.parametrize(
    ("stages", "complaint"),
    [
        ([], "at least one stage"),
        ([END, END], "Two stages are named"),
        ([Stage("a\nb")], "on one line"),
        ([Stage("a", ["nowhere"])], "'nowhere', which is not a stage"),
        ([Stage("a", ["end", "end"]), END], "two transitions"),
        ([Stage("a", requires_hitl=True)], "dead end"),
        ([Stage("a", ["end"], True, step=StepContract()), END], "both requires_hitl and step"),
        ([Stage("a", ["end"], on_timeout="end"), END], "but no step"),
        ([Stage("a", ["end"], on_rejection=Transition("end", "true")), END], "guard on on_rej"),
        ([Stage("a", ["end"], True, SLA, on_breach="end"), END], "only to a gate"),
        ([Stage("a", ["end"], sla=SLAPolicy(1, warn_after_seconds=2)), END], "warning"),
        ([Stage("a", ["end"], sla=SLAPolicy()), END], "allows no time"),
        ([Stage("a", ["end"], sla=SLAPolicy(-1)), END], r"stages\[0\].sla.seconds"),
        ([Stage("a", ["end"], sla=SLAPolicy(float("nan"))), END], r"sla.seconds"),
        ([Stage("a", "end"), END], "got `str`"),
        ([Stage("f", fork=Fork(["b"], "end", quorum=2)), B, END], "2 of 1 branches"),
        ([Stage("f", ["end"], fork=Fork(["b"], "end")), B, END], "left by its join"),
        ([Stage("p", parliament=Parliament(["x"], gate="approved")), *VERDICTS], "requires_hitl"),
        ([Stage("p", parliament=Parliament(["x", "x"])), *VERDICTS], "twice"),
        ([Stage("p", parliament=Parliament([Assessor("x", 0)])), *VERDICTS], "weight"),
        ([Stage("p", ["end"], parliament=Parliament(["x"])), *VERDICTS, END], "no verdict"),
        ([Stage("p", parliament=Parliament(["x"]), on_rejection="approved"), *VERDICTS], "bypass"),
        ([Stage(f"s{number}") for number in range(257)], "257 stages"),
    ],
)
def test_a_broken_rule_is_named(stages, complaint):
    with pytest.raises(InvalidArgument, match=complaint):
        check(message(*stages))


@pytest.mark.parametrize(
    ("rules", "votes", "stage"),
    [
        ({}, {"a": 0.1, "b": 0.1}, None),
        ({"quorum": 2}, {"a": 0.1, "b": 0.1}, "approved"),
        ({"quorum": 2}, {"a": 0.1, "stranger": 0.1}, None),
        ({}, {"a": 0.8, "b": 0.6, "c": 0.9}, "rejected"),  # 0.9 - 0.6 is no more than 0.3
        ({}, {"a": 0.8, "b": 0.59, "c": 0.9}, "human_review"),
        ({"max_risk": 0.2}, {"a": 0.2, "b": 0.2, "c": 0.2}, "approved"),  # nor their mean than 0.2
        ({}, {"a": 0.4, "b": 0.4, "c": 0.65}, "rejected"),  # by its weight
        ({}, {"b": Vote(0.0, hard_stop=True)}, "human_review"),
    ],
)
def test_a_verdict(rules, votes, stage):
    parliament = Parliament(["a", "b", Assessor("c", weight=2)], **rules)
    rule = message(Stage("p", parliament=parliament)).stages[0].parliament
    cast = {name: vote if isinstance(vote, Vote) else Vote(vote) for name, vote in votes.items()}
    assert tally(rule, cast).stage == stage
