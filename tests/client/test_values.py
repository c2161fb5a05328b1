"""A value comes back exactly as written, or is refused by name with nothing written."""

import contextlib
import datetime as dt
import decimal
import enum
import math
import struct
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cairngraph import Vector, errors, limits
from cairngraph.temporal import Date, DateTime, Duration, LocalDateTime, LocalTime, Time

OSLO = ZoneInfo("Europe/Oslo")


def nested(depth):
    return {"k": nested(depth - 1)} if depth else "core"


def exactly(value):
    """Return a form of `value` that is equal only to the same types and bits."""
    match value:
        case float():
            return struct.pack("d", value), float
        case list():
            return [exactly(item) for item in value]
        case dict():
            return {key: exactly(item) for key, item in value.items()}
        case dt.datetime() | dt.time():
            return value.isoformat(), getattr(value.tzinfo, "key", None)
    return value, type(value)


@contextlib.contextmanager
def refused(engine, error_class=errors.InvalidArgument, match=None, **details):
    """Check that the block raises an error with these details, and changes nothing."""
    before = engine.query().nodes, engine.count_edges()
    with pytest.raises(error_class, match=match) as raised:
        yield
    assert {name: getattr(raised.value, name) for name in details} == details
    assert (engine.query().nodes, engine.count_edges()) == before


AWKWARD = [
    *(2**53 + 1, 2**63 - 1, -(2**63), 0, False, True, 1.0),
    *(math.nan, math.inf, -0.0, 5e-324),
    *("", "\0", "a\0b", "\U0001faa8", b"", b"\xff\0"),
    *([], {}, [None], {"": None}, [[], {}], nested(limits.VALUE_MAX_DEPTH - 1)),
    *(Vector([0.1, -0.0, math.nan]), Vector([1] * limits.VECTOR_MAX_DIMENSION)),
    *(dt.date.min, dt.date.max, dt.datetime.min, dt.datetime.max, dt.time.max),
    *(dt.timedelta.min, dt.timedelta(microseconds=-1), dt.time(1, tzinfo=dt.UTC)),
    *(dt.datetime(2025, 10, 26, 2, 30, tzinfo=OSLO, fold=fold) for fold in (0, 1)),
    dt.datetime(1, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=18))),
    # Those that the standard library cannot hold.
    *(Date(10**9), LocalTime(1), Time(1, -3600), LocalDateTime(-1, 999_999_999)),
    *(DateTime(0, 1, 3600, "Europe/Oslo"), DateTime(0, 0, 60, "Europe/Oslo")),
    *(DateTime(0, 0, 0, "Mars/Olympus"), Duration(1, 0, 0, 0), Duration(0, 0, 90_000, 0)),
]

SCALARS = (
    st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats()
    | st.text()
    | st.binary()
    | st.dates()
    | st.times()
    | st.datetimes(timezones=st.sampled_from([None, dt.UTC]))
    | st.timedeltas()
    | st.lists(st.floats(width=32), min_size=1).map(Vector)
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(st.none() | inner) | st.dictionaries(st.text(), st.none() | inner),
    max_leaves=8,
)


def test_awkward_values_round_trip_by_every_way_in(engine):
    properties = {f"p{n}": value for n, value in enumerate(AWKWARD)}
    properties["deepest"] = nested(limits.VALUE_MAX_DEPTH)
    columns = {name: [value] for name, value in properties.items()}
    engine.add_node("single", properties=properties, agent_metadata=properties)
    engine.add_nodes(["batch"], properties=columns)
    engine.add_node("patched")
    engine.update_node("patched", properties)
    engine.add_edge("single", "batch", "T", properties)
    engine.add_edges(["single"], ["patched"], "T", columns)

    entities = engine.query().nodes + engine.traverse("single").edges
    assert [exactly(entity.properties) for entity in entities] == [exactly(properties)] * 5
    assert exactly(engine.get_node("single").agent_metadata) == exactly(properties)


def test_any_value_round_trips(engine):
    @settings(
        max_examples=40,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(VALUES)
    def check(value):
        node_id = engine.add_node(properties={"v": value}).node_id
        assert exactly(engine.get_node(node_id).properties["v"]) == exactly(value)

    check()


def test_kindred_types_are_stored_as_the_plain_ones(engine):
    colour = enum.Enum("Colour", {"RED": "red"}, type=str)
    given = [(1, 2), np.int8(3), np.float32(0.5), np.True_, np.array([0.1]), bytearray(b"x")]
    plain = [[1, 2], 3, 0.5, True, [0.1], b"x"]
    given += [np.ones(2, np.float32), np.datetime64("2020-01-02"), Date(1), colour.RED]
    plain += [Vector([1, 1]), dt.date(2020, 1, 2), dt.date(1970, 1, 2), "red"]
    assert exactly(engine.add_node(properties={"v": given}).properties["v"]) == exactly(plain)


def test_a_vector_is_a_sequence_and_an_array():
    vector = Vector([0.1, 2, 3])
    assert vector == [0.1, 2, 3] != Vector([0.1, 2, 4])
    assert (len(vector), vector[-1], vector[1:]) == (3, 3.0, [2.0, 3.0])
    assert Vector(np.asarray(vector)) == Vector.from_bytes(vector.float32_le) == vector


@pytest.mark.parametrize(
    "make",
    [
        lambda: Vector.from_bytes(b"123"),
        lambda: Vector(np.ones((2, 2))),
        lambda: Vector([1] * (limits.VECTOR_MAX_DIMENSION + 1)),
        lambda: Date(1.5),
        lambda: LocalTime(86_400 * 10**9),
        lambda: Time(0, 18 * 3600 + 1),
        lambda: LocalDateTime(0, 10**9),
        lambda: DateTime(0, 0, 0, "\0"),
        lambda: Duration(2**63, 0, 0, 0),
    ],
)
def test_an_impossible_value_cannot_be_made(make):
    with pytest.raises(errors.InvalidArgument):
        make()


def test_a_value_that_cannot_be_kept_exactly_is_refused(engine):
    cycle = []
    cycle.append(cycle)
    for value, reason in [
        (2**63, "64-bit"),
        ([2**70], "64-bit"),
        ("\ud800", "surrogate"),
        ({"\ud800": 1}, "surrogate"),
        ({1: 1}, "key must be a string"),
        ({b"k": 1}, "key must be a string"),
        ({1}, "set"),
        (decimal.Decimal(1), "Decimal"),
        (np.ones((2, 2)), "one dimension"),
        (dt.time(1, tzinfo=OSLO), "offset"),
        (nested(limits.VALUE_MAX_DEPTH + 1), "deep"),
        (cycle, "itself"),
    ]:
        with refused(engine, match=reason, field="bad"):
            engine.add_node(properties={"good": 1, "bad": value})
        with refused(engine, match=reason, field="bad", row=1):
            engine.add_nodes(properties={"bad": [None, value]})


def test_what_is_missing_or_taken_is_named(engine):
    engine.add_nodes(["a", "b"])
    engine.add_edge("a", "b", "T", edge_id="e")
    for call in (
        lambda: engine.add_edge("a", "ghost", "T"),
        lambda: engine.add_edge("ghost", "a", "T"),
        lambda: engine.update_node("ghost", {}),
        lambda: engine.delete_node("ghost"),
        lambda: engine.update_edge("ghost", {}),
        lambda: engine.delete_edge("ghost"),
        lambda: engine.traverse("ghost"),
    ):
        with refused(engine, errors.NotFound, "ghost", entity_id="ghost"):
            call()
    with refused(engine, errors.AlreadyExists, entity_id="a"):
        engine.add_node("a", properties={"x": 1})
    with refused(engine, errors.AlreadyExists, entity_id="e"):
        engine.add_edge("b", "a", "U", edge_id="e")


def test_one_bad_row_fails_a_whole_batch(engine):
    engine.add_node("a")
    fresh = [f"n{n}" for n in range(20)]
    with refused(engine, errors.AlreadyExists, entity_id="a", row=20):
        engine.add_nodes([*fresh, "a"])
    with refused(engine, errors.AlreadyExists, entity_id="n3", row=20):
        engine.add_nodes([*fresh, "n3"])
    with refused(engine, row=20):
        engine.add_nodes([*fresh, ""])
    with refused(engine, errors.NotFound, entity_id="ghost", row=1):
        engine.add_edges(["a", "a"], ["a", "ghost"], "T")


def test_a_bad_embedding_is_refused(engine):
    engine.add_node("a", "Doc", embedding=[1, 2, 3])
    for embedding in ([1, 2], [0, 0, 0], [1, math.nan, 3], [1, math.inf, 3]):
        with refused(engine, field="embedding"):
            engine.add_node("b", "Doc", embedding=embedding)
        with refused(engine, field="embedding"):
            engine.update_node("a", {"embedding": embedding})
        with refused(engine, field="embedding"):
            engine.add_nodes(["b", "c"], "Doc", embeddings=[[1, 1, 1], embedding])
        with refused(engine):
            engine.vector_search(embedding, label="Doc")
    with refused(engine, field="embedding"):
        engine.add_node("b", "Doc", {"embedding": "text"})


def test_names_are_held_to_their_limits(engine):
    engine.add_node("a")
    for max_bytes, write in [
        (limits.ID_MAX_BYTES, lambda name: engine.add_node(name)),
        (limits.ID_MAX_BYTES, lambda name: engine.add_edge("a", "a", "T", edge_id=name)),
        (limits.NAME_MAX_BYTES, lambda name: engine.add_node(labels=[name])),
        (limits.NAME_MAX_BYTES, lambda name: engine.add_node(properties={name: 1})),
        (limits.NAME_MAX_BYTES, lambda name: engine.add_nodes(properties={name: [1]})),
        (limits.NAME_MAX_BYTES, lambda name: engine.add_edge("a", "a", name)),
        (limits.NAME_MAX_BYTES, lambda name: engine.add_node(request_id=name)),
    ]:
        longest = "é" * (max_bytes // 2)
        write(longest)
        for name in (longest + "x", "", "a\0b"):
            with refused(engine):
                write(name)


def test_an_entity_is_held_to_its_limits(engine):
    labels = [f"L{n}" for n in range(limits.LABELS_MAX)]
    engine.add_node("a", labels, {"blob": bytes(limits.ENTITY_MAX_BYTES - 4096)})
    with refused(engine, match="labels"):
        engine.add_node(labels=[*labels, "more"])
    with refused(engine, match="bytes"):
        engine.add_node(properties={"blob": bytes(limits.ENTITY_MAX_BYTES + 1)})
    with refused(engine, match="bytes"):
        engine.add_edge("a", "a", "T", {"blob": bytes(limits.ENTITY_MAX_BYTES + 1)})
    with refused(engine, match="bytes"):
        engine.update_node("a", {"more": bytes(8192)})
    with refused(engine, field="agent_metadata"):
        engine.add_node(agent_metadata={"blob": bytes(limits.AGENT_METADATA_MAX_BYTES + 1)})


def test_a_transaction_is_held_to_its_limits(engine):
    too_large = (errors.InvalidArgument, errors.ResourceExhausted)
    with refused(engine, too_large, match="50,?000"):
        engine.add_nodes(properties={"n": range(limits.TRANSACTION_MAX_WRITES + 1)})
    blob = bytes(2**20)
    with refused(engine, errors.ResourceExhausted), engine.transaction() as tx:
        for _ in range(limits.TRANSACTION_MAX_BYTES // len(blob) + 1):
            tx.add_nodes(properties={"blob": [blob]})


def test_a_read_is_held_to_its_limits(engine):
    now = engine.add_node("a", "Doc", embedding=[1, 0]).timestamp
    engine.traverse("a", max_hops=limits.TRAVERSAL_MAX_HOPS)
    engine.vector_search([1, 0], k=limits.SEARCH_MAX_HITS)
    for read in (
        lambda: engine.traverse("a", max_hops=limits.TRAVERSAL_MAX_HOPS + 1),
        lambda: engine.vector_search([1, 0], k=limits.SEARCH_MAX_HITS + 1),
        lambda: engine.vector_search_many([[1, 0]] * 2, k=limits.SEARCH_MAX_HITS),
        lambda: engine.query(filters={f"p{n}": n for n in range(limits.FILTER_MAX_TERMS + 1)}),
        lambda: engine.get_node("a", as_of=now + 100 * limits.AS_OF_MAX_AHEAD_SECONDS * 10**9),
    ):
        with refused(engine):
            read()
