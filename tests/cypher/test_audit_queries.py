"""The questions that agents and auditors ask of journeys, with answers worked out in advance."""

import pytest

from cairngraph import GraphEngine
from cypher.asking import table

SUBJECT = "ji:9871-abc"


def at(time):
    return f"2026-03-25T{time}:00Z"


STAGES = {"review": at("10:00"), "legal": at("09:00"), "close": None}  # with `breached_at`
JOURNEYS = {
    SUBJECT: "sales-cycle",
    "ji:2": "sales-cycle",
    "ji:3": "sales-cycle",
    "ji:4": "sales-cycle",
    "ji:5": "onboarding",
    "ji:6": "renewal",
}
ADVICE = [
    (SUBJECT, "09:22", "hold", "legal", "waiting", 0.6),
    (SUBJECT, "09:10", "advance", "review", "signed", 0.9),
    (SUBJECT, "10:30", "escalate", "legal", "late", 0.4),
    ("ji:2", "08:00", "advance", "review", "signed", 0.8),
    ("ji:2", "08:30", "hold", "review", "quiet", 0.5),
    ("ji:2", "09:30", "escalate", "legal", "late", 0.3),
    ("ji:3", "07:00", "advance", "review", "signed", 0.7),
    ("ji:3", "07:30", "advance", "review", "signed", 0.7),
    ("ji:4", "07:00", "hold", "review", "quiet", 0.2),
    ("ji:5", "11:00", "advance", "close", "ready", 0.9),
    ("ji:6", "12:00", "advance", "close", "ready", 0.9),
]
TASKS = [
    (SUBJECT, "reject", "no sign-off", "bob"),
    ("ji:2", "approve", "fine", "bob"),
    ("ji:5", "reject", "no badge", "eve"),
    ("ji:5", "reject", "no desk", "eve"),
]
BREACHES = [(SUBJECT, "review"), ("ji:2", "legal")]
OUTCOMES = [(SUBJECT, "won", 47), ("ji:2", "won", 20), ("ji:3", "won", 5), ("ji:4", "lost", 1)]
OUTCOMES += [("ji:5", "won", 2)]
ADVICE_FIELDS = ("timestamp", "action_type", "recommended", "reasoning", "confidence")


@pytest.fixture(scope="module")
def journeys(deployment):
    with GraphEngine(deployment.target) as engine:
        with engine.transaction() as tx:
            for name, breached_at in STAGES.items():
                tx.add_node(name, ["Stage"], {"name": name, "breached_at": breached_at})
            for journey, kind in JOURNEYS.items():
                tx.add_node(journey, ["JourneyInstance"], {"id": journey, "journey_type": kind})
            for journey, time, *rest in ADVICE:
                properties = dict(zip(ADVICE_FIELDS, (at(time), *rest), strict=True))
                tx.add_edge(journey, properties["recommended"], "AI_ADVISED", properties)
            for journey, decision, rationale, assignee in TASKS:
                properties = {"decision": decision, "rationale": rationale, "assignee": assignee}
                task = tx.add_node(labels=["HITLTask"], properties=properties)
                tx.add_edge(journey, task.node_id, "HITL_TASK", {"timestamp": at("09:44")})
            for journey, stage in BREACHES:
                tx.add_edge(journey, stage, "SLA_BREACHED", {"timestamp": STAGES[stage]})
            for journey, result, days in OUTCOMES:
                tx.add_edge(journey, journey, "OUTCOME", {"result": result, "cycle_days": days})
            tx.add_edge(SUBJECT, "legal", "ADVANCED_TO", {"timestamp": at("09:45"), "actor": "al"})
        yield engine


def test_what_was_recommended(journeys):
    statement = """
        MATCH (ji:JourneyInstance {id: "ji:9871-abc"})-[r:AI_ADVISED]->(s:Stage)
        RETURN r.timestamp, r.action_type, r.recommended, r.reasoning, r.confidence
        ORDER BY r.timestamp ASC
    """
    assert journeys.query(statement).columns == [f"r.{name}" for name in ADVICE_FIELDS]
    assert table(journeys, statement) == [
        (at("09:10"), "advance", "review", "signed", 0.9),
        (at("09:22"), "hold", "legal", "waiting", 0.6),
        (at("10:30"), "escalate", "legal", "late", 0.4),
    ]


def test_where_people_overrode(journeys):
    statement = """
        MATCH (ji:JourneyInstance)-[:AI_ADVISED]->(s:Stage)
        MATCH (ji)-[:HITL_TASK]->(t:HITLTask {decision: "reject"})
        RETURN ji.id, s.name AS ai_recommended, t.rationale, t.assignee
        LIMIT 50
    """
    assert sorted(table(journeys, statement)) == [
        ("ji:5", "close", "no badge", "eve"),
        ("ji:5", "close", "no desk", "eve"),
        (SUBJECT, "legal", "no sign-off", "bob"),
        (SUBJECT, "legal", "no sign-off", "bob"),
        (SUBJECT, "review", "no sign-off", "bob"),
    ]


def test_the_override_rate(journeys):
    """As written, it counts each pair of an advice and a rejection."""
    statement = """
        MATCH (ji:JourneyInstance)-[:AI_ADVISED]->(s)
        OPTIONAL MATCH (ji)-[:HITL_TASK]->(t:HITLTask {decision: "reject"})
        WITH ji.journey_type AS jtype,
             count(s)        AS ai_calls,
             count(t)        AS overrides
        RETURN jtype,
               ai_calls,
               overrides,
               round(100.0 * overrides / ai_calls, 1) AS override_pct
        ORDER BY override_pct DESC
    """
    assert table(journeys, statement) == [
        ("onboarding", 2, 2, 100.0),
        ("sales-cycle", 9, 3, 33.3),
        ("renewal", 1, 0, 0.0),
    ]


def test_what_precedes_breaches(journeys):
    statement = """
        MATCH (ji:JourneyInstance)-[:SLA_BREACHED]->(s:Stage)
        MATCH (ji)-[ai:AI_ADVISED]->(prev)
        WHERE ai.timestamp < s.breached_at
        RETURN ai.action_type, ai.reasoning, count(*) AS frequency
        ORDER BY frequency DESC
        LIMIT 10
    """
    first, *tied = table(journeys, statement)
    assert first == ("advance", "signed", 2)
    assert sorted(tied) == [("hold", "quiet", 1), ("hold", "waiting", 1)]


def test_the_audit_trail(journeys):
    statement = """
        MATCH (ji:JourneyInstance {id: "ji:9871-abc"})
        OPTIONAL MATCH (ji)-[r]->()
        RETURN type(r) AS event_type, r.timestamp AS ts, properties(r) AS detail
        ORDER BY ts ASC
    """

    def advised(time, *rest):
        return "AI_ADVISED", at(time), dict(zip(ADVICE_FIELDS, (at(time), *rest), strict=True))

    assert table(journeys, statement) == [
        advised("09:10", "advance", "review", "signed", 0.9),
        advised("09:22", "hold", "legal", "waiting", 0.6),
        ("HITL_TASK", at("09:44"), {"timestamp": at("09:44")}),
        ("ADVANCED_TO", at("09:45"), {"timestamp": at("09:45"), "actor": "al"}),
        ("SLA_BREACHED", at("10:00"), {"timestamp": at("10:00")}),
        advised("10:30", "escalate", "legal", "late", 0.4),
        ("OUTCOME", None, {"result": "won", "cycle_days": 47}),
    ]


def test_what_went_with_short_cycles(journeys):
    with_literal = """
        MATCH (ji:JourneyInstance {journey_type: "sales-cycle"})-[o:OUTCOME {result: "won"}]->()
        MATCH (ji)-[ai:AI_ADVISED]->(s)
        RETURN ai.action_type, ai.recommended, avg(o.cycle_days) AS avg_cycle
        ORDER BY avg_cycle ASC
        LIMIT 5
    """
    with_parameter = """
        MATCH (ji:JourneyInstance {journey_type: $jtype})-[o:OUTCOME {result: "won"}]->()
        MATCH (ji)-[ai:AI_ADVISED]->(s)
        RETURN ai.action_type, ai.recommended, avg(o.cycle_days) AS avg_cycle
        ORDER BY avg_cycle ASC LIMIT 5
    """
    expected = [
        ("advance", "review", 19.25),  # (47 + 20 + 5 + 5) / 4
        ("hold", "review", 20.0),
        ("escalate", "legal", 33.5),
        ("hold", "legal", 47.0),
    ]
    assert table(journeys, with_literal) == expected
    assert table(journeys, with_parameter, {"jtype": "sales-cycle"}) == expected
