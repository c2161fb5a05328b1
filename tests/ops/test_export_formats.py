"""What each format makes of nodes and edges, and what import makes of that, with no server."""

import gzip
import json
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cairngraph import Vector, errors
from cairngraph.temporal import Duration
from cairngraph_ops.exporter import parquet
from cairngraph_ops.exporter.files import Output
from cairngraph_ops.exporter.records import EDGE_KEYS, NODE_KEYS, Record, Records, Selection
from graph_files.reading import Reader
from graph_files.values import SCALARS, exactly, names, values


@pytest.fixture
def write(tmp_path):
    def write(name, rows, key_names=NODE_KEYS, **options):
        records = [Record(tuple(keys), Selection().apply(values)) for *keys, values in rows]
        output = Output(tmp_path / name, overwrite=True)
        source = Records(key_names, lambda: ([record] for record in records))
        assert sum(output.write(source, **options)) == len(rows)
        output.publish()
        return output.path

    return write


@st.composite
def tables(draw):
    """Draw whether the rows are edges, and rows whose columns mostly keep to one type."""
    kinds = st.sampled_from([values, *SCALARS, *(st.lists(s, max_size=2) for s in SCALARS[:4])])
    columns = draw(st.dictionaries(names, kinds, max_size=4))
    properties = st.fixed_dictionaries({}, optional=columns)
    if edges := draw(st.booleans()):
        row = st.tuples(names, names, names, names, properties)
    else:
        row = st.tuples(names, st.lists(names, max_size=2, unique=True), properties)
    return edges, draw(st.lists(row, max_size=3))


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.jsonl", "out.parquet"])
@settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
@given(table=tables(), header=st.sampled_from(["plain", "neo4j", "gremlin"]), raw=st.booleans())
def test_import_reads_back_exactly_what_export_wrote(write, name, table, header, raw):
    edges, rows = table
    path = write(name, rows, EDGE_KEYS if edges else NODE_KEYS, header=header, raw=raw)
    found = Reader(path)(edges=edges)
    if edges:
        found = [(id_, source, target, type_, rest) for id_, type_, source, target, rest in found]
    assert exactly(found) == exactly(rows)


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet.gz"])
@pytest.mark.parametrize(
    "row",
    [
        ("node_id", ["labels"], {}),
        (" ", [], {}),
        ("Total", ["12"], {}),
        ("a", [], {"node_id": "b", "Labels": ["c"], "id": 1, "properties": {"x": 1}}),
        ("a", [], {"Embedding": [1.0], "embedding": Vector([0.1])}),
        ("a", [], {"embedding": [0.1]}),
        ("a", [], {"$date": "2024-12-31"}),
    ],
)
def test_rows_that_look_like_something_else(write, name, row):
    assert exactly(Reader(write(name, [row]))()) == exactly([row])


SITES = [
    ("s1", ["Site"], {"bays": -3, "code": "007", "tags": ["a", "b"], "at": Vector([0.1, -2])}),
    ("s2", ["Site", "Hub"], {"code": "", "opened": date(2024, 2, 29), "owner": {"name": "Ada"}}),
]


def test_csv_as_people_see_it(write):
    assert write("out.csv", SITES).read_text().splitlines() == [
        "node_id,labels,at:vector,bays:int,code:string,opened:date,owner:json,tags:string[]",
        's1,Site,"[0.1,-2]",-3,007,,,"a;b"',
        's2,"Site;Hub",,,"",2024-02-29,"{""name"":""Ada""}",',
    ]


@pytest.mark.parametrize(
    ("header", "titles"),
    [
        ("neo4j", ":ID\t:START_ID\t:END_ID\t:TYPE\tkm:double\tlanes:long\n"),
        ("gremlin", "~id\t~from\t~to\t~label\tkm:Double\tlanes:Long\n"),
    ],
)
def test_other_styles_of_header(write, header, titles):
    rows = [("e", "a", "b", "ROAD", {"km": 1.5, "lanes": 2})]
    path = write("out.tsv.gz", rows, EDGE_KEYS, header=header)
    assert gzip.decompress(path.read_bytes()).decode() == titles + "e\ta\tb\tROAD\t1.5\t2\n"


def test_no_cell_or_title_is_a_formula_unless_raw(write):
    rows = [("=a", ["@b"], {"+c": "-d", "mixed": "x;=1", "n": -1}), ("z", [], {"mixed": -2})]
    assert write("out.csv", rows).read_text().splitlines() == [
        "node_id{escaped:true},labels{escaped:true},`'+c`:string{escaped:true},"
        "mixed:json{escaped:true},n:int",
        '''\'=a,'@b,'-d,"""x;'=1""",-1''',
        "z,,,-2,",
    ]
    assert write("out.csv", rows, raw=True).read_text().splitlines()[1].startswith("=a,@b,-d,")


def test_json_lines_as_other_programs_see_it(write):
    assert json.loads(write("out.jsonl", SITES).read_text().splitlines()[1]) == {
        "node_id": "s2",
        "labels": ["Site", "Hub"],
        "properties": {"code": "", "opened": {"$date": "2024-02-29"}, "owner": {"name": "Ada"}},
    }


def test_parquet_has_arrows_types_where_they_are_exact(write, monkeypatch):
    monkeypatch.setattr(parquet, "_ROW_GROUP_BYTES", 1)
    more = {"seen": datetime(2024, 1, 1, tzinfo=UTC), "lease": Duration(1, 0, 0, 0), "tags": []}
    file = pq.ParquetFile(write("out.parquet", [*SITES, ("s3", [], more)]))
    assert (file.metadata.num_rows, file.num_row_groups) == (3, 3)
    assert {field.name: field.type for field in file.schema_arrow} == {
        "node_id": pa.string(),
        "labels": pa.list_(pa.string()),
        "at": pa.list_(pa.float32()),
        "bays": pa.int64(),
        "code": pa.string(),
        "lease:duration": pa.string(),
        "opened": pa.date32(),
        "owner": pa.json_(),
        "seen": pa.timestamp("us", "UTC"),
        "tags": pa.list_(pa.string()),
    }


def test_too_many_property_names_for_columns(write):
    rows = [("a", [], {f"p{i}": i for i in range(5_000)})]
    with pytest.raises(errors.InvalidArgument, match=r"export it to a \.jsonl file"):
        write("out.csv", rows)
    assert Reader(write("out.jsonl", rows))() == rows
