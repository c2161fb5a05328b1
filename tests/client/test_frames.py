"""A result as an Arrow table and as a pandas frame: no value changes on the way."""

import io
import math
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cairngraph import GraphEngine, QueryResult, Vector
from cairngraph.temporal import Date, Duration, LocalDateTime, LocalTime

NOON = datetime(2024, 7, 1, 12)


def column(*values):
    return QueryResult(["x"], [{"x": value} for value in values])


@pytest.mark.parametrize(
    ("values", "arrow_type"),
    [
        ([2**53 + 1, None], pa.int64()),
        ([0, 0.5], pa.float64()),
        ([False, None], pa.bool_()),
        (["007", "", None], pa.string()),
        ([b"", None], pa.binary()),
        ([None], pa.null()),
        ([date(1970, 1, 1), None], pa.date32()),
        ([time(0), None], pa.time64("ns")),
        ([NOON, datetime(1970, 1, 1), None], pa.timestamp("us")),
        ([NOON.replace(tzinfo=ZoneInfo("Europe/Oslo"))], pa.timestamp("us", "UTC")),
        ([timedelta(0), timedelta(days=-1, seconds=1), None], pa.duration("us")),
        ([[1, None], [], None], pa.list_(pa.int64())),
        ([Vector([0.5, 1]), None], pa.list_(pa.float32())),
        ([{"a": [1]}, None], pa.struct({"a": pa.list_(pa.int64())})),
    ],
)
def test_a_column_of_one_type_keeps_it(values, arrow_type):
    array = column(*values).to_arrow()["x"]
    assert (array.type, array.to_pylist()) == (arrow_type, values)


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([1, "a", None], ["1", "a", None]),
        ([True, 1], ["true", "1"]),
        ([2**53 + 1, 0.5], ["9007199254740993", "0.5"]),
        ([NOON.date(), NOON], ["2024-07-01", "2024-07-01T12:00"]),
        ([time(1, tzinfo=UTC)], ["01:00Z"]),
        ([Duration(1, 0, 0, 0)], ["P1M"]),
        ([Date(2**31)], ["+5881580-07-12"]),
    ],
)
def test_what_no_arrow_type_holds_is_text_there_and_objects_in_pandas(values, texts):
    assert column(*values).to_arrow()["x"].to_pylist() == texts
    assert column(*values).to_pandas()["x"].tolist() == values


def test_pandas_keeps_integers_beside_nulls_and_nanoseconds():
    integers = column(2**53 + 1, None).to_pandas()["x"]
    assert (integers.dtype, integers[0], integers.isna()[1]) == ("Int64", 2**53 + 1, True)
    assert column(True, None).to_pandas()["x"].dtype == "boolean"
    assert column(LocalDateTime(0, 1)).to_pandas()["x"][0] == pd.Timestamp(1)
    assert math.isnan(column(math.nan).to_arrow()["x"][0].as_py())


@pytest.mark.parametrize("value", [Date(4_000_000), LocalTime(1), datetime(1, 1, 1), [1], {}])
def test_pandas_holds_values_at_the_edge_of_its_types(value):
    assert column(value).to_pandas()["x"][0] == value


def test_no_rows_still_have_columns():
    empty = QueryResult(["a", "b"])
    assert empty.to_arrow().column_names == list(empty.to_pandas().columns) == ["a", "b"]


def test_entities_from_a_statement(server, tenant):
    with GraphEngine(server.target, tenant=tenant) as engine:
        engine.add_node("a", ["Site"], {"bays": 3})
        engine.add_node("b")
        engine.add_edge("a", "b", "ROAD", edge_id="e")
        result = engine.query("MATCH (n) OPTIONAL MATCH p = (n)-[e]->() RETURN * ORDER BY n.bays")
    file = io.BytesIO()
    pq.write_table(table := result.to_arrow(), file)
    assert pq.read_table(file).to_pylist() == table.to_pylist()
    first, second = table.to_pylist()
    assert first["n"] == {"node_id": "a", "labels": ["Site"], "properties": {"bays": 3}}
    assert first["e"]["edge_id"] == first["p"]["edges"][0]["edge_id"] == "e"
    assert (second["e"], second["p"]) == (None, None)
    assert [node.node_id for node in result.to_pandas()["n"]] == ["a", "b"]
