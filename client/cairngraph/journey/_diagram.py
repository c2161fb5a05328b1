"""A definition as a Mermaid flowchart. Users' text appears only in quotes, and escaped."""

import re
from collections.abc import Iterator, Sequence
from typing import Final

from cairngraph.journey._specs import StageSpec, Transition, spelt_out

_LABEL_MAX_CHARACTERS: Final = 60
# All but letters, digits, spaces, and a hyphen or underscore inside a word: labels are Markdown.
# And Mermaid obeys "direction TB" anywhere on a line, even in quotes.
_SPECIAL: Final = re.compile(r"[^\w -]|(?<![^\W_])[-_]|[-_](?![^\W_])|(?<=direction) ")


def draw(stages: Sequence[StageSpec]) -> str:
    ids = {stage.name: f"s{index}" for index, stage in enumerate(stages)}
    nodes = [f"{ids[stage.name]}{_shape(stage)}" for stage in stages]
    arrows = ["start((start)) --> s0"] if stages else []
    for stage in stages:
        for arrow, label, target in _arrows(stage):
            if target not in ids:  # an unsound definition is worth drawing too
                ids[target] = f"s{len(nodes)}"
                nodes.append(f'{ids[target]}>"{_escaped(target)}<br>undefined"]')
            labelled = f'{arrow}|"{_escaped(_shortened(label))}"|' if label else arrow
            arrows.append(f"{ids[stage.name]} {labelled} {ids[target]}")
    return "flowchart TD\n" + "".join(f"    {line}\n" for line in nodes + arrows)


def _shape(stage: StageSpec) -> str:
    notes = []
    if stage.requires_hitl:
        outline, notes = "{{%s}}", ["human gate"]
    elif stage.parliament:
        voters = len(stage.parliament.assessors)
        outline, notes = "[/%s\\]", [f"{stage.parliament.quorum or voters} of {voters} votes"]
    elif stage.fork:
        branches = len(stage.fork.branches)
        outline, notes = "[\\%s/]", [f"{stage.fork.quorum or branches} of {branches} branches"]
    elif stage.step:
        outline = "[[%s]]"
    else:
        outline = "[%s]" if stage.allowed_transitions else "([%s])"
    if stage.sla and stage.sla.total_seconds:
        notes.append(f"SLA {_duration(stage.sla.total_seconds)}")
    label = "<br>".join(map(_escaped, [stage.name, *notes]))
    return outline % f'"{label}"'


def _arrows(stage: StageSpec) -> Iterator[tuple[str, str, str]]:
    transitions = {each.to: each for each in map(spelt_out, stage.allowed_transitions or ())}
    if vote := stage.parliament:
        verdicts = {"low risk": vote.approved, "high risk": vote.rejected, "dissent": vote.gate}
        for verdict, target in verdicts.items():
            yield "-->", _label(verdict, transitions.pop(target, Transition(target))), target
    for transition in transitions.values():
        yield "-->", _label("", transition), transition.to
    for branch in stage.fork.branches if stage.fork else ():
        yield "==>", "", branch
    for name, edge in stage.failure_edges.items():
        yield "-.->", _label(name.removeprefix("on_").replace("_", " "), edge), edge.to


def _label(cause: str, transition: Transition) -> str:
    condition = transition.guard and f"if {transition.reason or transition.guard}"
    effect = "cancels others" if transition.cancels_others else ""
    return ", ".join(filter(None, (cause, effect, condition)))


def _duration(seconds: float) -> str:
    for unit, size in ("d", 86400), ("h", 3600), ("min", 60):
        if seconds % size == 0:
            return f"{int(seconds // size)} {unit}"
    return f"{seconds} s"


def _shortened(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LABEL_MAX_CHARACTERS else text[: _LABEL_MAX_CHARACTERS - 1] + "…"


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda match: f"#{ord(match[0])};", text)
