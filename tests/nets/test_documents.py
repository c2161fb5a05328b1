"""Definitions as YAML, JSON, differences and diagrams."""

import copy
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from cairngraph.errors import InvalidArgument
from cairngraph.journey import (
    Assessor,
    Fork,
    JourneyDefinition,
    Parliament,
    SLAPolicy,
    StageSpec,
    StepContract,
    Transition,
)
from cairngraph_router.journeys.net import check

SCHEMA = {"type": "object", "properties": {"n": {"enum": [1, 2.5, None, "1e3"]}}}
EVERYTHING = JourneyDefinition(
    "everything",
    [
        StageSpec(
            "draft",
            [Transition("panel", "context.n > 1", "more than one"), "rejected"],
            description="Première ébauche",
            step=StepContract(SCHEMA, SCHEMA, 1.5, 2, 0.25, idempotent=False),
            on_timeout="rejected",
            on_schema_violation="rejected",
            on_failure="rejected",
            advise=True,
        ),
        StageSpec("panel", fork=Fork(["a", "b"], "vote", 1, "finish"), on_no_quorum="rejected"),
        StageSpec("a", ["vote"], on_rejection="vote"),
        StageSpec("b", ["vote"], sla=SLAPolicy(minutes=1), on_breach="vote"),
        StageSpec("vote", parliament=Parliament(["legal", Assessor("risk", 2, "key")], quorum=1)),
        StageSpec(
            "human_review",
            ["approved", Transition("rejected", cancels_others=True)],
            requires_hitl=True,
            assignee="desk",
            sla=SLAPolicy(hours=2, warn_after_seconds=60, escalate_to="head"),
        ),
        StageSpec("approved"),
        StageSpec("rejected"),
    ],
    description="Every field there is",
)


def test_every_field_comes_back_from_each_form():
    check(EVERYTHING.to_message())
    for text in EVERYTHING.to_yaml(), EVERYTHING.to_json():
        assert JourneyDefinition.parse(text).stages == EVERYTHING.stages
        assert JourneyDefinition.parse(text).to_message() == EVERYTHING.to_message()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    for text in EVERYTHING.to_yaml(), EVERYTHING.to_json():
        (tmp_path / "file").write_text(text, encoding=encoding, newline="\r\n")
        assert JourneyDefinition.load(tmp_path / "file") == EVERYTHING


def test_yaml_as_people_write_it():
    definition = JourneyDefinition.parse("""
        journey_type: 2026-01-01  # no date
        stages:
          - &gate {name: on, allowed_transitions: [yes, no], requires_hitl: true, sla: {days: 1e0}}
          - {<<: *gate, name: yes, allowed_transitions: [no]}
          - name: no
    """)
    assert definition.journey_type == "2026-01-01"
    assert definition.stages[1] == StageSpec("yes", ["no"], True, SLAPolicy(hours=24))


BOMB = "a: &a [x, x]\n" + "".join(
    f"{b}: &{b} [{', '.join(['*' + a] * 9)}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)
)
STAGE = "journey_type: x\nstages:\n- name: a\n  "


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (" ", "is empty"),
        ("- a", "Expected `object`"),
        (STAGE + "require_hitl: true", r"unknown field `require_hitl` - at `\$.stages\[0\]`"),
        (STAGE + "requires_hitl: true\n  requires_hitl: false", r"twice \(line 5, column 3\)"),
        ('{"journey_type": "a", "journey_type": "b"}', "'journey_type' twice"),
        (STAGE + "sla: {minutes: 1:30}", "sla.minutes"),
        (STAGE + "sla: {minutes: 010}", "sla.minutes"),
        (STAGE + "sla: !!python/name:os.system", "YAML tag"),
        (STAGE + "sla: &a [*a]", "before it is complete"),
        (STAGE + "\tsla: 1", "not valid YAML.*line 4"),
        (STAGE + "\n---\n" + STAGE, "single document"),
        ('{"journey_type": "a", "stages": [', "not valid JSON.*line 1"),
        pytest.param(BOMB, "too large once its aliases", id="aliases"),
        pytest.param("[" * 100_000, "nested more than|nesting depth", id="deep YAML"),
        pytest.param('{"a":' * 100_000, "nested more than|not valid JSON", id="deep JSON"),
        pytest.param("#" * 600_000, "larger than", id="large"),
    ],
)
def test_a_document_that_could_be_misread_is_refused(text, complaint):
    with pytest.raises(InvalidArgument, match=complaint):
        JourneyDefinition.parse(text)


def test_differences_go_by_name():
    newer = copy.deepcopy(EVERYTHING)
    newer.version, newer.stages[3].sla = 2, SLAPolicy(seconds=60)
    assert newer == EVERYTHING
    newer.stages[0].allowed_transitions = ["rejected", "panel"]
    newer.stages[5].requires_hitl = False
    newer.stages[5].sla.hours = 3
    newer.stages.insert(1, StageSpec("new"))
    assert list(map(str, EVERYTHING.diff(newer))) == [
        "~ stages.draft.allowed_transitions: ['panel', 'rejected'] -> ['rejected', 'panel']",
        "- stages.draft.allowed_transitions.panel.guard: 'context.n > 1'",
        "- stages.draft.allowed_transitions.panel.reason: 'more than one'",
        "- stages.human_review.requires_hitl: True",
        "~ stages.human_review.sla.seconds: 7200 -> 10800",
        "+ stages.new: {'name': 'new'}",
    ]
    newer.stages.insert(0, newer.stages.pop(1))
    assert EVERYTHING.diff(newer)[0].path == "stages"  # it starts elsewhere


def test_a_diagram_has_every_edge():
    lines = [line.strip() for line in EVERYTHING.to_mermaid().splitlines()]
    assert 's5{{"human_review<br>human gate<br>SLA 2 h"}}' in lines
    assert 's0 -->|"if more than one"| s1' in lines
    assert 's1 -.->|"no quorum"| s7' in lines
    assert sum("->" in line or "=>" in line for line in lines) == 18


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(min_size=1))
@example('"]\nclick s0 href "javascript:alert(1)"')
@example("<img src=x> `**a**` _b_ #35; %%{init: {}}%% fa:fa-car $$x$$")
@example("direction TB")
@example("1e3")
@example("<<")
@example("a\x85b\u2028")
def test_any_text_stays_text(text):
    definition = JourneyDefinition(text, [StageSpec(text, [Transition(text, guard=text)])])
    for document in definition.to_yaml(), definition.to_json():
        assert JourneyDefinition.parse(document).stages == definition.stages
    label = r"((?:[\w -]|#\d+;)*)"
    drawn = re.fullmatch(
        rf'flowchart TD\n +s0\["{label}"\]\n +start\S+ --> s0\n +s0 -->\|"{label}"\| s0\n',
        definition.to_mermaid(),
    )
    assert "direction " not in drawn[0]
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), drawn[1]) == text
