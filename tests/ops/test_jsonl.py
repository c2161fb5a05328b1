"""What the JSON Lines reader makes of a file, with no server."""

import gzip
import json
from datetime import date

import pytest

from cairngraph import Vector, errors
from cairngraph_ops.formats.columns import CellType, Kind
from cairngraph_ops.importer.options import Role
from graph_files.reading import Reader
from graph_files.values import exactly

SITES = '{"id": 7, "label": "Site", "name": "Tromsø", "code": "007", "gone": null}\n{"id": "b"}\n'


@pytest.fixture
def read(tmp_path):
    return Reader(tmp_path / "in.jsonl")


@pytest.mark.parametrize(
    "content",
    [
        SITES,
        SITES.encode("utf-8-sig"),
        SITES.encode("utf-16"),
        gzip.compress(SITES.encode(), mtime=0),
        SITES.replace("\n", "\r\n\r\n").rstrip(),
        SITES.replace('"id"', '"ID"'),
    ],
)
def test_every_way_of_saving_a_file_reads_the_same(read, content):
    assert read(content) == [("7", ["Site"], {"name": "Tromsø", "code": "007"}), ("b", [], {})]


def test_the_content_shows_the_format_if_the_name_does_not(tmp_path):
    assert Reader(tmp_path / "dump.txt")('{"id": "a"}') == [("a", [], {})]


def test_values_keep_their_types_row_by_row(read):
    content = (
        '{"id": "a", "x": 1, "embedding": [1, 0], "properties": {"id": {"$date": "2024-02-29"}}}\n'
        '{"id": "b", "x": 1.0, "labels": ["A;B", "C"], "dc:type": {"k": [null]}}\n'
    )
    assert exactly(read(content)) == exactly(
        [
            ("a", [], {"x": 1, "embedding": Vector([1, 0]), "id": date(2024, 2, 29)}),
            ("b", ["A;B", "C"], {"x": 1.0, "dc:type": {"k": [None]}}),
        ]
    )


def test_a_property_may_be_nested_in_one_row_and_not_in_the_next(read):
    content = '{"id": "a", "x": 1}\n{"id": "b", "properties": {"x": 2}}'
    assert read(content) == [("a", [], {"x": 1}), ("b", [], {"x": 2})]


def test_flags_map_keys(read):
    rows = read(
        '{"a": 1, "b": 2, "on": "2024-02-29", "junk": 0}',
        edges=True,
        edge_type="NEXT",
        key_columns={Role.SOURCE: "a", Role.TARGET: "b"},
        renames={"on": "since"},
        types={"on": CellType(Kind.DATE)},
        ignored=["junk"],
    )
    assert exactly(rows) == exactly([(None, "NEXT", "1", "2", {"since": date(2024, 2, 29)})])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": "b",}', "not a line of JSON"),
        ("12", "one JSON object"),
        ('{"name": "b"}', "no column is named id"),
        ('{"id": null}', "the id is empty"),
        ('{"id": 1.5}', "neither text nor a whole number"),
        ('{"id": "b", "id": "c"}', "the key 'id' twice"),
        ('{"id": "b", "x": 1, "properties": {"x": 2}}', "2 columns are named 'x'"),
        ('{"id": "b", "x": 9223372036854775808}', "64-bit"),
        ('{"id": "b", "x": 1e999}', "too large"),
        ('{"id": "b", "x": "\\ud800"}', "surrogate"),
        ('{"id": "b", "\\ud800": 1}', "surrogate"),
        ('{"id": "b", "labels": ["\\ud800"]}', "surrogate"),
        ('{"id": "b", "x": {"$date": "01/02/2024"}}', "ISO 8601"),
        ('{"id": "b", "embedding": ["a"]}', "vector"),
        pytest.param('{"id": "b", "x": ' + "[" * 50_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_line_is_refused_with_its_number_and_cause(read, line, message):
    with pytest.raises(errors.InvalidArgument, match=rf"^\S*in\.jsonl, line 3: .*{message}"):
        read(f'{{"id": "a"}}\n\n{line}\n{{"id": "c"}}\n')


@pytest.mark.parametrize(("value", "fix"), [([{"id": "a"}], "'.[]'"), ({"id": "a"}, "'.'")])
def test_other_json_is_refused_with_the_way_to_convert_it(read, value, fix):
    with pytest.raises(errors.InvalidArgument) as refusal:
        read(json.dumps(value, indent=2))
    assert f"jq -c {fix}" in str(refusal.value)
