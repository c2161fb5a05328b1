"""The server says which key wrote, and shows a key only the past of what it may read."""

import pytest

from cairngraph import errors

from .stories import by, outline, totals, touched


def test_the_key_is_shown_beside_the_claim(engine, holder):
    honest, impostor = holder("*"), holder("*")
    honest.add_node("n", **by("auditor"))
    impostor.delete_node("n", **by("auditor", key_id=honest.key_id))
    impostor.logging.agent_error("auditor", "E")
    both = [honest.key_id, impostor.key_id]
    assert [each["key_id"] for each in engine.nodes.get_history("n")["items"]] == both
    assert [each["key_id"] for each in engine.agents.get_contributions("auditor")] == both[::-1]
    assert engine.nodes.get_ledger("n")["agents"][0]["key_ids"] == both
    assert engine.agents.get_errors()[0]["key_id"] == impostor.key_id


def test_a_limited_key_sees_the_versions_that_it_could_have_read(engine, holder):
    limited = holder("*", labels="Open")
    engine.add_node("n", ["Secret"], {"note": "classified"}, **by("spy"))
    engine.query("MATCH (n:Secret) REMOVE n:Secret SET n:Open, n.note = 'public'", **by("clerk"))
    engine.query("MATCH (n:Open) REMOVE n:Open SET n.note = 'classified'", **by("spy"))
    engine.delete_node("n", **by("spy"))
    engine.add_node("vault", ["Secret"], **by("clerk", agent_name="classified", confidence_score=1))
    history = limited.nodes.get_history("n", include_snapshots=True)
    assert outline(history) == [("updated", 2, "clerk")]
    everything = [history, limited.nodes.get_ledger("n"), limited.analytics.agents()]
    assert not any(word in repr(everything) for word in ("classified", "Secret", "spy"))
    assert totals(limited) == {"clerk": 1} and totals(engine) == {"clerk": 2, "spy": 3}
    assert (touched(limited, "clerk"), touched(limited, "spy")) == (["n"], [])
    assert limited.nodes.list() == []
    for call in (limited.nodes.get_history, limited.nodes.get_ledger):
        with pytest.raises(errors.NotFound, match="no trace of node 'vault'"):
            call("vault")


def test_an_edge_is_shown_for_the_times_when_both_its_ends_were(engine, holder):
    engine.add_nodes(["a", "b", "vault"], [["Open"], ["Open"], ["Secret"]])
    engine.add_edge("a", "b", "ROAD", edge_id="road", **by("linker"))
    engine.add_edge("a", "b", "RAIL", edge_id="rail", **by("linker"))
    engine.add_edge("a", "vault", "ROAD", {"note": "classified"}, "tunnel", **by("linker"))
    engine.query("MATCH (n:Secret)<-[r]-() SET n:Open, r.note = 'public'", **by("linker"))
    engine.delete_node("b", detach=True, **by("remover"))
    by_label, by_type = holder("*", labels="Open"), holder("*", edge_types="RAIL")
    (shown,) = by_label.edges.get_history("tunnel")["items"]
    assert shown["changed_fields"] == {"note": {"old": None, "new": "public"}}
    assert totals(by_label) == {"linker": 4, "remover": 3}
    assert touched(by_label, "remover") == ["b", "rail", "road"]
    assert totals(by_type) == {"linker": 2, "remover": 2}
    assert touched(by_type, "linker") == ["rail", "vault"]
    with pytest.raises(errors.NotFound):
        by_type.edges.get_history("road")


def test_a_limited_key_sees_only_the_errors_that_it_reported(engine, holder):
    limited = holder("*", labels="Open")
    engine.logging.agent_error("a", "E", "classified")
    own = limited.logging.agent_error("b", "E")
    assert limited.agents.get_errors() == [own] and list(totals(limited)) == ["b"]


def test_history_and_purge_are_permissions_of_their_own(engine, holder):
    engine.add_node("n", ["Open"], **by("maker"))
    writer, eraser = holder("node:* edge:*"), holder("history:*")
    for call in (writer.nodes.get_history, writer.purge, eraser.nodes.get_history):
        with pytest.raises(errors.PermissionDenied):
            call("n")
    assert totals(eraser) == {}
    eraser.purge("n")
    (mark,) = holder("*", labels="Open").nodes.get_history("n")["items"]
    assert mark["key_id"] == eraser.key_id
    with pytest.raises(errors.NotFound):
        holder("*", labels="Other").nodes.get_history("n")


def test_tenants_with_the_same_ids_share_nothing(engine, connect, tenant):
    other = connect(tenant=f"{tenant}-other")
    for each in (engine, other):
        each.add_node("n", **by("maker"))
    engine.update_node("n", {"x": 1}, **by("editor"))
    engine.logging.agent_error("maker", "E")
    engine.set_retention(3600)
    engine.purge("n")
    assert outline(other.nodes.get_history("n")) == [("created", 1, "maker")]
    assert totals(other) == {"maker": 1} and touched(other, "maker") == ["n"]
    assert other.agents.get_errors() == [] and other.get_retention().seconds is None
