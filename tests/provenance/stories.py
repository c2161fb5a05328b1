"""Shorthand for writing history and reading it."""


def by(agent_id, **more):
    return {"agent_metadata": {"agent_id": agent_id, **more}}


def outline(history):
    return [(item["change_type"], item["version"], item["agent_id"]) for item in history["items"]]


def totals(engine, **more):
    agents = engine.analytics.agents(**more)["agents"]
    return {agent["agent_id"]: agent["total_contributions"] for agent in agents}


def touched(engine, agent_id):
    found = engine.agents.get_contributions(agent_id)
    return sorted(each["node_id"] or each["edge_id"] for each in found)
