"""What a key is shown of changes, and for how long."""

import pytest

from cairngraph import Permission, errors
from changes.reading import poll_all, story, take

READS = "changes:read node:read edge:read"


@pytest.mark.parametrize(
    "limited",
    [
        {"permissions": READS, "labels": "Open"},
        {"permissions": [Permission("changes:read", labels=["Open"]), "node:read", "edge:read"]},
    ],
    ids=["everywhere", "in changes alone"],
)
def test_a_limited_key_sees_a_graph_of_its_own(admin, holder, limited):
    reader = holder(**limited)
    with reader.changes() as stream:
        with admin.transaction() as tx:
            tx.add_nodes(["door", "hall"], ["Open"])
            tx.add_node("vault", ["Secret"], {"note": "classified"})
            tx.add_edge("door", "hall", "LINK", edge_id="door-hall")
            tx.add_edge("door", "vault", "LINK", edge_id="door-vault")
        admin.update_node("vault", {"note": "more so"})
        admin.delete_node("door", detach=True)
        admin.query("MATCH (v:Secret) SET v:Open, v.note = 'released'")
        admin.query("MATCH (v:Secret) REMOVE v:Open SET v.note = 'classified again'")
        events = *_, released, withdrawn = take(stream, 7)
    assert story(events) == [
        ("node_added", "door"),
        ("node_added", "hall"),
        ("edge_added", "door-hall"),
        ("edge_deleted", "door-hall"),
        ("node_deleted", "door"),
        ("node_added", "vault"),
        ("node_deleted", "vault"),
    ]
    assert [event.last_in_transaction for event in events[:3]] == [False, False, True]
    assert (released.before, withdrawn.after) == (None, None)
    assert released.data["properties"] == withdrawn.data["before"] == {"note": "released"}
    assert poll_all(reader)[0] == events
    assert poll_all(reader, event_types="node_updated")[0] == []


def test_edges_need_a_permission_of_their_own(admin, holder):
    admin.add_node("a")
    admin.add_edges(["a", "a"], ["a", "a"], ["SHOWN", "HIDDEN"], edge_ids=["shown", "hidden"])
    assert story(poll_all(holder("changes:read node:read"))[0]) == [("node_added", "a")]
    events, _ = poll_all(holder(READS, edge_types="SHOWN"))
    assert [event.entity_id for event in events] == ["a", "shown"]
    with pytest.raises(errors.PermissionDenied, match="node:read"):
        holder("changes:read").changes()


def test_an_event_names_its_key_and_a_stream_ends_with_its_own(admin, connect):
    key = admin.create_key("*")
    engine = connect(key.secret)
    with engine.changes() as stream:
        engine.add_node("a", agent_metadata={"agent_id": "whoever it likes"})
        assert next(stream).key_id == key.key_id
        admin.revoke_key(key.key_id)
        with pytest.raises(errors.Unauthenticated):
            next(stream)


def test_a_limited_key_has_only_its_own_consumers(admin, holder):
    one, other = (holder(READS, labels="Open") for _ in range(2))
    own = one.create_consumer("mine")
    assert one.list_consumers() == admin.list_consumers() == [own]
    assert other.list_consumers() == []
    with pytest.raises(errors.NotFound):
        other.changes(consumer="mine")
    with pytest.raises(errors.AlreadyExists):
        other.create_consumer("mine", exist_ok=True)


def test_a_limited_key_hears_only_of_purges_that_concern_it(admin, holder):
    admin.add_node("door", ["Open"])
    admin.add_node("vault", ["Secret"])
    admin.add_edge("door", "vault", "LINK")
    admin.purge(node_id="vault")
    admin.purge(node_id="door")
    assert story(poll_all(holder(READS, labels="Open"))[0]) == [("node_deleted", "door")]
