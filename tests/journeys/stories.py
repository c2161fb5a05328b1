"""Definitions and questions that several modules share."""

from cairngraph.journey import StageSpec

ENDS = [StageSpec("approved"), StageSpec("rejected")]


def review(**gate):
    """A draft goes to a human, who may send it back."""
    ways = ["approved", "draft"]
    return [
        StageSpec("draft", ["review"]),
        StageSpec("review", ways, requires_hitl=True, on_rejection="rejected", **gate),
        *ENDS,
    ]


def begin(je, stages, **more):
    """Define a journey, start it, and return the instance's id."""
    je.define_journey("case", stages)
    return je.start("case", **more).instance_id


def edges(graph, instance_id, edge_type):
    statement = (
        f"MATCH (:JourneyInstance {{id: $id}})-[r:{edge_type}]->() RETURN properties(r) AS r"
    )
    rows = graph.query(f"{statement} ORDER BY r.timestamp", {"id": instance_id})
    return [row["r"] for row in rows]


def path(graph, instance_id):
    return [edge["to_stage"] for edge in edges(graph, instance_id, "ADVANCED_TO")]


def story(je, instance_id):
    return [event.event_type for event in je.list_events(instance_id)]


def visit(instance):
    """Return the one stage that has a token."""
    (only,) = instance.active.values()
    return only
