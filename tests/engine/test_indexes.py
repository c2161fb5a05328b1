"""Property indexes and uniqueness constraints."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from cairngraph import GraphEngine, errors
from cairngraph_ops.local.launch import launch_server
from harness import cairngraph, require_raft
from harness.fleet import Fleet

INDEX = "CREATE INDEX by_team FOR (u:User) ON (u.team)"
UNIQUE = "CREATE CONSTRAINT one_email FOR (u:User) REQUIRE u.email IS UNIQUE"


@pytest.fixture
def engine(four_shards, tenant):
    with GraphEngine(four_shards.target, tenant=tenant) as engine:
        yield engine


def team(graph, name, **options):
    """Return the ids in a team, which Cypher and a filter must agree on."""
    rows = graph.query(
        "MATCH (u:User {team: $t}) RETURN elementId(u) AS id", {"t": name}, **options
    )
    filtered = graph.query(filters={"node_type": "User", "team": name}, **options).nodes
    assert sorted(row["id"] for row in rows) == [node.node_id for node in filtered]
    return [node.node_id for node in filtered]


def scanned(engine, pattern):
    plan = engine.query(f"PROFILE MATCH {pattern} RETURN u").plan
    return next(step.rows for step in plan if step.name == "NodeScan")


def schema(engine, **options):
    return [*engine.query("SHOW INDEXES", **options), *engine.query("SHOW CONSTRAINTS", **options)]


def add_users(engine, count):
    ids = [f"u{number}" for number in range(count)]
    columns = {"email": [f"{i}@x" for i in ids], "team": [number % 4 for number in range(count)]}
    engine.add_nodes(ids, "User", columns)


def refuses(engine, email):
    with pytest.raises(errors.ConstraintViolation, match=f"one_email.*email = '{email}'"):
        engine.add_node(labels=["User"], properties={"email": email})


def test_an_index_narrows_a_scan_until_it_is_dropped(engine):
    add_users(engine, 20)
    assert scanned(engine, "(u:User {team: 1})") == 20
    assert engine.query(INDEX).statistics.indexes_added == 1
    engine.query("CREATE INDEX pair FOR (u:User) ON (u.team, u.email)")
    assert scanned(engine, "(u:User {team: 1.0})") == 5
    assert scanned(engine, "(u:User) WHERE u.team IN [1, 2, 'none']") == 10
    assert scanned(engine, "(u:User {team: 1, email: 'u5@x'})") == 1
    assert [(row["name"], row["properties"]) for row in schema(engine)] == [
        ("by_team", ["team"]),
        ("pair", ["team", "email"]),
    ]
    engine.query("DROP INDEX by_team")
    assert scanned(engine, "(u:User {team: 1})") == 20


def test_an_index_follows_writes_and_leaves_the_past_alone(engine):
    add_users(engine, 12)
    before = engine.query("MATCH (u) RETURN count(u)").timestamp
    engine.query(INDEX)
    engine.update_node("u1", {"team": 2})
    engine.delete_node("u5")
    engine.query("MATCH (u {email: 'u9@x'}) REMOVE u:User")
    engine.add_node("new", ["User"], {"team": 1})
    engine.add_node("true", ["User"], {"team": True})
    assert (team(engine, 1), team(engine, 2)) == (["new"], ["u1", "u10", "u2", "u6"])
    assert team(engine, 1, as_of=before) == ["u1", "u5", "u9"]
    assert schema(engine, as_of=before) == []


def test_setting_an_indexed_property_deleting_and_aborting_changes_nothing(engine):
    add_users(engine, 8)
    engine.query(INDEX)
    engine.query(UNIQUE)
    stored = engine.query(filters={}).nodes
    tx = engine.transaction()
    tx.update_node("u1", {"team": 9, "email": "moved"})
    assert (team(tx, 1), team(tx, 9)) == (["u5"], ["u1"])
    tx.delete_node("u1")
    assert team(tx, 9) == []
    during = engine.query("MATCH (u) RETURN count(u)").timestamp
    tx.rollback()
    for as_of in (None, during):
        assert (team(engine, 1, as_of=as_of), team(engine, 9, as_of=as_of)) == (["u1", "u5"], [])
        assert engine.query(filters={}, as_of=as_of).nodes == stored
    refuses(engine, "u1@x")
    engine.add_node(labels=["User"], properties={"email": "moved"})


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        (INDEX, errors.AlreadyExists),
        ("CREATE INDEX other FOR (u:User) ON (u.team)", errors.AlreadyExists),
        ("CREATE INDEX one_email FOR (u:User) ON (u.age)", errors.AlreadyExists),
        ("CREATE INDEX FOR (u:User) ON (u.age, u.age)", errors.InvalidArgument),
        (f"CREATE INDEX FOR (u:{'L' * 300}) ON (u.age)", errors.InvalidArgument),
        ("DROP INDEX missing", errors.NotFound),
        ("DROP INDEX one_email", errors.FailedPrecondition),
        ("DROP CONSTRAINT by_team", errors.FailedPrecondition),
    ],
)
def test_a_bad_change_of_schema_is_refused(engine, statement, error):
    engine.query(INDEX)
    engine.query(UNIQUE)
    before = schema(engine)
    with pytest.raises(error):
        engine.query(statement)
    engine.query("CREATE INDEX IF NOT EXISTS FOR (u:User) ON (u.team)")
    engine.query("DROP CONSTRAINT missing IF EXISTS")
    assert schema(engine) == before


def test_a_constraint_holds_on_every_way_of_writing(engine, four_shards):
    add_users(engine, 8)
    engine.add_node("guest", ["Guest"], {"email": "u0@x"})
    engine.query(UNIQUE)
    for write in (
        lambda: engine.update_node("u2", {"email": "u1@x"}),
        lambda: engine.add_nodes(labels="User", properties={"email": ["twin", "other", "twin"]}),
        lambda: engine.add_nodes(labels="User", properties={"email": [1, 1.0]}),
        lambda: engine.query("MATCH (g:Guest) SET g:User"),
        lambda: engine.query("MERGE (:User {email: 'u3@x', team: 'other'})"),
        lambda: engine.transact(lambda tx: tx.add_node(None, ["User"], {"email": "u4@x"})),
    ):
        with pytest.raises(errors.ConstraintViolation, match="one_email"):
            write()
    assert engine.count_nodes({"node_type": "User"}) == 8
    engine.add_nodes(labels="User", properties={"email": [None, None, 1, True, "1"]})
    with GraphEngine(four_shards.target, tenant="another") as other:
        other.add_nodes(labels="User", properties={"email": ["u1@x", "u1@x"]})


def test_a_value_is_free_again_once_its_node_gives_it_up(engine):
    engine.query(UNIQUE)
    add_users(engine, 6)
    with engine.transaction() as tx:
        tx.update_node("u0", {"email": "u1@x"})
        tx.update_node("u1", {"email": "u0@x"})
    engine.delete_node("u2")
    engine.update_node("u3", {"email": None})
    engine.query("MATCH (u:User {email: 'u4@x'}) REMOVE u:User")
    engine.add_nodes(labels="User", properties={"email": ["u2@x", "u3@x", "u4@x"]})
    for taken in range(6):
        refuses(engine, f"u{taken}@x")
    engine.query("DROP CONSTRAINT one_email")
    engine.add_node(labels=["User"], properties={"email": "u5@x"})


def test_a_constraint_that_the_data_breaks_is_not_created(engine):
    add_users(engine, 1500)
    engine.add_node("twin", ["User"], {"email": "u7@x"})
    with pytest.raises(errors.ConstraintViolation, match=r"email = 'u7@x'.*not created"):
        engine.query(UNIQUE)
    assert schema(engine) == []
    engine.delete_node("twin")
    engine.query(UNIQUE)
    assert [row["state"] for row in schema(engine)] == ["ONLINE"]
    refuses(engine, "u1499@x")


def test_writers_on_different_routers_race_for_the_same_values(tmp_path):
    require_raft()
    with Fleet(tmp_path) as fleet, ExitStack() as stack, ThreadPoolExecutor(6) as pool:
        second, target = fleet.start_router()
        fleet.wait_until_ready(second)
        engines = [fleet.engine, stack.enter_context(GraphEngine(target))]
        engines[1].add_node("first", ["User"])  # so that its copy of the schema goes stale
        engines[0].query(UNIQUE)
        together = threading.Barrier(6)

        def race(writer):
            engine, won = engines[writer % 2], []
            for value in range(8):
                together.wait(60)
                with suppress(errors.ConstraintViolation):
                    engine.add_node(f"w{writer}-{value}", ["User"], {"email": value})
                    won.append(value)
                engine.query("MERGE (:User {email: $email})", {"email": f"merged {value}"})
            return won

        assert sorted(value for won in pool.map(race, range(6)) for value in won) == [*range(8)]
        counts = "MATCH (u:User) RETURN count(u.email) AS all, count(DISTINCT u.email) AS different"
        assert engines[1].query(counts) == [{"all": 16, "different": 16}]
        assert engines[0].verify_cluster().consistent
        write_under_stale_vector_indexes(*engines)


def write_under_stale_vector_indexes(changer, writer):
    changer.create_vector_index("Photo", 2, property="pixels")
    with pytest.raises(errors.InvalidArgument, match="3 dimensions"):
        writer.add_node(labels=["Photo"], properties={"pixels": [1, 2, 3]})
    changer.drop_index("Photo_pixels_vector")
    writer.add_node(labels=["Photo"], properties={"pixels": [1, 2, 3]}, embedding=[1])
    changer.create_vector_index("Photo", 1, "l2")
    with writer.transaction() as tx:
        tx.add_node("origin", ["Photo"], embedding=[0])
    assert writer.vector_search([0], 1)[0].node_id == "origin"


def test_a_constraint_made_during_writes_holds_or_is_refused(engine):
    add_users(engine, 1200)
    for attempt in range(4):
        with ThreadPoolExecutor(2) as pool:
            calls = [
                pool.submit(engine.query, UNIQUE),
                pool.submit(engine.add_node, "late", ["User"], {"email": f"u{attempt * 300}@x"}),
            ]
        failures = [call.exception() for call in calls if call.exception()]
        assert [type(failure) for failure in failures] == [errors.ConstraintViolation]
        assert bool(schema(engine)) != bool(engine.get_node("late"))
        engine.query("DROP CONSTRAINT one_email IF EXISTS")
        engine.query("MATCH (u) WHERE elementId(u) = 'late' DELETE u")


def test_they_survive_a_crash_and_a_restore_on_other_shards(tmp_path):
    def check(engine):
        assert schema(engine) == expected
        assert (team(engine, 1), scanned(engine, "(u:User {team: 1})")) == (["u1", "u9"], 2)
        assert [hit.node_id for hit in engine.vector_search([3], property="at")] == ["near", "far"]
        assert [hit.node_id for hit in engine.fulltext_search("Haus")] == ["near"]
        for email in ("u1@x", "u11@x", "changed"):
            refuses(engine, email)
        with engine.transaction() as tx:
            freed = tx.add_nodes(labels="User", properties={"email": ["u2@x", "u5@x"]})
        for node_id in freed:
            engine.delete_node(node_id)

    with launch_server(tmp_path / "a", shards=3) as server, GraphEngine(server.target) as engine:
        add_users(engine, 12)
        engine.query(INDEX)
        engine.query(UNIQUE)
        engine.update_node("u2", {"email": "changed"})
        engine.delete_node("u5")
        engine.add_node("near", ["Place"], {"at": [2], "name": "Häuser"})
        engine.create_vector_index("Place", 1, "l2", property="at")
        engine.create_text_index("Place", "name", "german")
        engine.add_node("far", ["Place"], {"at": [9], "note": "Haus"})
        expected = schema(engine)
        server.kill()
    with launch_server(tmp_path / "a", shards=3) as server, GraphEngine(server.target) as engine:
        check(engine)
        cairngraph("backup", "--at", server.target, "--to", tmp_path / "backup")
    with launch_server(tmp_path / "b", shards=5) as server, GraphEngine(server.target) as engine:
        cairngraph("restore", "--at", server.target, "--from", tmp_path / "backup")
        check(engine)
