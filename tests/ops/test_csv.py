"""What the CSV reader makes of a file, with no server."""

import csv
import gzip
import io
import json
import re
from datetime import date, datetime, time, timedelta, timezone

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cairngraph import Vector, errors
from cairngraph.temporal import Duration, LocalDateTime
from cairngraph_ops.formats.columns import CellType, Kind
from cairngraph_ops.importer import text as csv_text
from cairngraph_ops.importer.numbers import Notation
from cairngraph_ops.importer.options import Role
from graph_files.reading import Reader
from graph_files.values import exactly

COMMA = Notation(decimal_comma=True)


@pytest.fixture
def read(tmp_path):
    return Reader(tmp_path / "in.csv")


@pytest.fixture
def batches(read):
    return read.batches


def test_gremlin_headers(read):
    assert read("~id,~label,code:String,gates:Int,note\n1,site;hub,007,4,12\n2,site,NA,,\n") == [
        ("1", ["site", "hub"], {"code": "007", "gates": 4, "note": "12"}),
        ("2", ["site"], {"code": "NA"}),
    ]
    assert read("~id,~from,~to,~label,km:double\ne,1,2,link,1.5\n", edges=True) == [
        ("e", "link", "1", "2", {"km": 1.5})
    ]


def test_neo4j_headers_keep_id_spaces_apart(read):
    assert read("sku:ID(Part),:LABEL,sizes:int[],junk:IGNORE\n1,Part,3;4,x\n") == [
        ("Part:1", ["Part"], {"sku": "1", "sizes": [3, 4]})
    ]
    assert read(":START_ID(Part),:END_ID(Kit),:TYPE\n1,1,IN\n", edges=True) == [
        (None, "IN", "Part:1", "Kit:1", {})
    ]


def test_plain_headers_and_defaults(read):
    assert read("ID,Name\n007,pump\n", label="Part") == [("007", ["Part"], {"Name": "pump"})]
    assert read("source,target\na,b\n", edges=True, edge_type="NEXT") == [
        (None, "NEXT", "a", "b", {})
    ]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "-2", ""], [1, -2, None]),
        (["1", "2.5", "1e-05"], [1.0, 2.5, 1e-05]),
        (["1", "\u22122"], [1, -2]),
        (["true", "FALSE"], [True, False]),
        (["12", "007"], ["12", "007"]),
        (["12", "NA"], ["12", "NA"]),
        (["null", "NaN"], ["null", "NaN"]),
        (["+4712345678"], ["+4712345678"]),
        (["2E10"], ["2E10"]),
        (["12345678901234567890"], ["12345678901234567890"]),
        (["1.5", "9007199254740993"], ["1.5", "9007199254740993"]),
    ],
)
def test_an_untyped_column_is_a_number_only_if_every_cell_is(read, cells, values):
    rows = read("id,x\n" + "".join(f"n{i},{cell}\n" for i, cell in enumerate(cells)))
    assert repr([properties.get("x") for _, _, properties in rows]) == repr(values)


def test_the_last_row_of_a_long_file_can_make_its_column_text(read):
    rows = read("id,zip\n" + "".join(f"n{i},10001\n" for i in range(100_000)) + "last,00501\n")
    assert (rows[0][2], rows[-1][2]) == ({"zip": "10001"}, {"zip": "00501"})


@pytest.mark.parametrize(
    ("title", "cell", "value"),
    [
        ("x:long", " +42 ", 42),
        ("x:boolean", "True", True),
        ("x:string", " padded ", " padded "),
        ("x:string[]", "a;b", ["a", "b"]),
        ("x:date", "2024-02-29", date(2024, 2, 29)),
        ("x:time", "23:59:01", time(23, 59, 1)),
        (
            "x:datetime",
            "2024-02-29T12:00:00+01:00",
            datetime(2024, 2, 29, 12, tzinfo=timezone(timedelta(hours=1))),
        ),
        ("x:int", "12.0", 12),
        ("x:bytes", "aGk=", b"hi"),
        ("x:duration", "P1M", Duration(1, 0, 0, 0)),
        ("x:localdatetime", "1970-01-01T00:00:00.000000001", LocalDateTime(0, 1)),
        ("x:json", '"{""a"": [1, null]}"', {"a": [1, None]}),
        ("x:vector", "0.5;1", Vector([0.5, 1])),
        ("embedding", '"[0.5, 1]"', Vector([0.5, 1])),
        ("embedding:float[]", "0.5;1", Vector([0.5, 1])),
    ],
)
def test_declared_types(read, title, cell, value):
    rows = read(f"id,{title}\nnone,\nsome,{cell}\n")
    assert rows[0][2] == {}
    assert exactly(rows[1][2]) == exactly({title.partition(":")[0]: value})


PLAIN = "id,name,n\na,Tromsø,1\nb,Bodø,2\n"


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.encode("utf-16-le"),
        PLAIN.encode("utf-16-be"),
        PLAIN.encode("utf-32"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.rstrip(),
        PLAIN.replace(",", ";"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", "|"),
        PLAIN.replace(",", ", "),
        PLAIN.replace("\n", ",\n"),
        gzip.compress(PLAIN.encode("utf-16"), mtime=0),
        PLAIN.replace("id,", "ID ,"),
        'The "A" list, as of May\n\n' + PLAIN.replace(",", ";"),
        '"Sites" today,,\n,,\n' + PLAIN,
        '"id","name","n"\n"a","Tromsø","1"\n"","",""\n"b","Bodø","2"',
        "sep=;\r\n" + PLAIN.replace(",", ";"),
        "\n" + PLAIN.replace("\n", "\n\n,,\n  \n"),
        '"id","name","n"\n"a","Tromsø","1"\n"b","Bodø","2"',
    ],
)
def test_every_way_of_saving_a_file_reads_the_same(read, content):
    assert read(content) == [
        ("a", [], {"name": "Tromsø", "n": 1}),
        ("b", [], {"name": "Bodø", "n": 2}),
    ]


def test_a_named_encoding_and_decimal_commas(read):
    content = "id;price\nsmør;1,5\n".encode("cp1252")
    assert read(content, encoding="cp1252", notation=COMMA) == [("smør", [], {"price": 1.5})]
    with pytest.raises(errors.InvalidArgument, match=r"line 2: .*'1\.234' is not"):
        read("id;price:float\na;1.234\n", notation=COMMA)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (b"PK\x03\x04", "Excel workbook"),
        ("sku,name\n1,pump\n", "line 1: no column is named id.* --id-column"),
        ("Exported,today\nid,name\n", "line 1: .* --skip-lines 1"),
        ("~id,~from,~to\n", "line 1: .* after --edges"),
        ("source,target\n", "line 1: .* with --edges"),
        ("id,x,x\n", "line 1: 2 columns are named 'x'"),
        ("id,x:decimal\n", "line 1: column 'x:decimal' does not end in a known type"),
        ("id;x\na;1,5\n", "line 1: .* --decimal-comma"),
        ("id;x\na;12\nb;3.400\n", "line 1: .* may separate thousands"),
        ("id,x\na,1\n\n,2\n", "line 4: in column 'id', the id is empty"),
        ("id,x\na,1\nb\n", "line 3: the header has 2 columns and this row has 1"),
        ('id,x\na,"1\n2"\n\nb,1,2\n', "line 5: the header has 2 columns and this row has 3"),
        ("id,x,\na,1,\nb,1,2\n", "line 3: in column 3, it has a value"),
        ('id,x\na,1\nb,"open\nc,3\n', "line 3: a quoted cell is never closed"),
        ('id,x\na,"say \\"hi\\""\n', "line 2: a quoted cell is never closed, or has text after"),
        ('id,x:int\r\n"a\r\nb",1\r\nc,NA\r\n', "line 4: in column 'x:int', 'NA' is not"),
        ("id,x:int\na,0xFF\n", "line 2: .*'0xFF' is not a whole number"),
        ("id,x:int\na,9223372036854775808\n", "line 2: .* at most 64 bits"),
        ("id,x:date\na,01/02/2024\n", "line 2: .* such as 2024-12-31"),
        ("id,x:datetime\na,2024-01-01T00:00:00.0000000001\n", "line 2: "),
        ("id,x:date\na,45351\n", "line 2: .* --date-format"),
        ("id,x:float\na,1e999\n", "line 2: .* is not a number"),
        ("id,x:json\na,{oops}\n", "line 2: .* is not JSON"),
        ('id,x\na,12\nb,"1,234.5"\n', "line 1: .*line 3 has '1,234.5'.* --thousands ,"),
        ("id;x\na;1.234,5\n", r"line 1: .* --decimal-comma --thousands \."),
        ("id;x\na;1\u00a0234,5\n", "line 1: .* --decimal-comma --thousands ' '"),
        ("id,x\na,1\nb,2\nTotal,3\n", "line 4: this looks like a row of totals"),
        ("id,x\na,1\nid,x\nb,2\n", "line 3: the header is repeated"),
        ("id,x\n,kg\na,1\n", "line 2: .* the id is empty"),
        (gzip.compress(b"id\na\n", mtime=0)[:-4], "damaged or unfinished gzip"),
        ("id,embedding\na,1;2\nb,1;nan\n", "line 3: .* finite numbers"),
        ("id,x\na,1\nb,smør\n".encode("cp1252"), "line 3: the text is not UTF-8: .* --encoding"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(read, content, message):
    with pytest.raises(errors.InvalidArgument, match=rf"in\.csv.*{message}"):
        read(content)


def test_every_bad_row_is_reported_in_order(read):
    with pytest.raises(errors.InvalidArgument) as refusal:
        read("id,x:int,y:int\na,1,no\nb,1,1\nc,no,1\nd\n,1,1\n")
    assert re.findall(r"in\.csv, line (\d)", str(refusal.value)) == ["2", "4", "5", "6"]
    with pytest.raises(errors.InvalidArgument, match=r"line 21: .*\nThe check stopped after 20"):
        read("id,x:int\n" + "a,no\n" * 1000)


def test_a_quoted_empty_cell_is_the_empty_string_unless_everything_is_quoted(read):
    assert read('id,x,n\na,"",""\nb,,1\n') == [("a", [], {"x": ""}), ("b", [], {"n": 1})]
    assert read('"id","x"\n"a",""\n') == [("a", [], {})]


def test_apostrophes_stay_unless_the_header_or_the_user_says_they_are_escapes(read):
    assert read("id,x\n'-a,'=1\n") == [("'-a", [], {"x": "'=1"})]
    assert read("id,x:string{escaped:true}\n'-a,'=1\n") == [("'-a", [], {"x": "=1"})]
    assert read("id,'=x\n'-a,'=1\n", unescape=True) == [("-a", [], {"=x": "=1"})]


def test_flags_map_columns(read):
    rows = read(
        "Sku,Kind,id,Zip,Junk,Made\n7,Part,x,10001,?,31/01/2024\n",
        key_columns={Role.ID: "sku", Role.LABELS: "Kind"},
        renames={"Zip": "zip"},
        types={"Zip": CellType(Kind.STRING), "Made": CellType(Kind.DATE)},
        ignored=["Junk"],
        date_format="%d/%m/%Y",
    )
    expected = {"Sku": "7", "id": "x", "zip": "10001", "Made": date(2024, 1, 31)}
    assert exactly(rows) == exactly([("7", ["Part"], expected)])
    ends = {Role.SOURCE: "b", Role.TARGET: "a", Role.TYPE: "how", Role.EDGE_ID: "n"}
    assert read("a,b,how,n\n1,2,R,e\n", edges=True, key_columns=ends) == [("e", "R", "2", "1", {})]
    assert read("Report\nid,x\n1,2\n", generate_ids=True) == [(None, [], {"id": 1, "x": 2})]


@pytest.mark.parametrize(
    ("content", "options", "properties"),
    [
        ('id,x\na,"1,234.5"\n', {"notation": Notation(thousands=",")}, {"x": 1234.5}),
        ("id;x\na;1.234\n", {"notation": Notation(True, ".")}, {"x": 1234}),
        ("id;x\na;1\u202f234,5\n", {"notation": Notation.from_flags(True, " ")}, {"x": 1234.5}),
        ('id\tx\na\t"Weird" Al\n', {"quotes": False}, {"x": '"Weird" Al'}),
        ("id,x,y\na,NA,1\n", {"nulls": ["NA"]}, {"y": 1}),
        ("id^x\na^1,2,3\n", {"delimiter": "^"}, {"x": "1,2,3"}),
        ("by,me\nid,x\na,1\n", {"skip_lines": 1}, {"x": 1}),
        ("id,org:group,rdfs:label\na,1,b\n", {}, {"org:group": 1, "rdfs:label": "b"}),
        ("id,EMBEDDING\na,1;0\n", {}, {"embedding": Vector([1, 0])}),
    ],
)
def test_other_ways_to_write_a_table(read, content, options, properties):
    assert exactly(read(content, **options)) == exactly([("a", [], properties)])


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("id,x\na,n/a\nb,1\nc,2\n", "x:string (line 2 has 'n/a')"),
        ("id,x\na,(7)\nb,(8)\nc,9-\n", "x:string (line 2 has '(7)')"),
        ("id,x\na,\uff11\uff12\n", "x:string (line 2 has '\uff11\uff12')"),
        ("Sites\n\nid,x\na,1\n", "the header is line 3"),
        ("id,label\na,Site\nb,site\n", "'Site' and 'site' look alike"),
    ],
)
def test_what_may_surprise_is_said(read, content, note):
    read(content)
    assert note in "; ".join(read.survey.notes)


def test_the_sepsis_event_log(read, test_data):
    content = (test_data / "eventlog-sepsis/sepsis.csv").read_bytes()
    types = {"Complete Timestamp": CellType(Kind.DATETIME)}
    events = [event for _, _, event in read(content, generate_ids=True, types=types)]
    cases = {event["Case ID"] for event in events}
    assert (len(cases), len({event["Activity"] for event in events})) == (1_050, 16)
    assert (len(events), "NA" in cases) == (15_214, True)
    assert exactly(events[0]["Complete Timestamp"]) == exactly(datetime(2014, 10, 22, 11, 15, 41))
    assert (events[0]["Age"], events[0]["org:group"], events[1]["Leucocytes"]) == (85, "A", 9.6)


def test_editing_a_row_leaves_the_other_batches_their_digests(batches):
    rows = [f"n{i},n{i + 1},NEXT\n" for i in range(60_000)]
    before = batches("source,target,type\n" + "".join(rows), edges=True)
    del rows[10_000]
    after = batches(("source,target,type\n" + "".join(rows)).replace("\n", "\r\n"), edges=True)
    changed = {batch.digest for batch in before} - {batch.digest for batch in after}
    assert len(before) > 5
    assert len(changed) == 1


def test_identical_rows_still_come_in_bounded_batches(batches):
    found = batches("source,target,type\n" + "a,b,NEXT\n" * 100_000, edges=True)
    assert max(len(batch.lines) for batch in found) <= 16_000


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(
    cells=st.lists(st.text('ab ,;"\r\nø\ufeff', max_size=6), max_size=12),
    ending=st.sampled_from(["\n", "\r\n"]),
    block_bytes=st.integers(16, 40),
)
def test_whatever_python_writes_is_read_back_wherever_blocks_end(
    batches, monkeypatch, cells, ending, block_bytes
):
    monkeypatch.setattr(csv_text, "_BLOCK_BYTES", block_bytes)
    file, lines = io.StringIO(), []
    file.write(f"x:string,id{ending}")
    for row, cell in enumerate(cells):
        lines.append(1 + csv_text.count_lines(file.getvalue().encode()))
        line = io.StringIO()
        csv.writer(line).writerow([cell, row])
        file.write(line.getvalue().removesuffix("\r\n") + ending)
    found = batches(file.getvalue())
    assert [line for batch in found for line in batch.lines] == lines
    assert [
        cell or "" for batch in found for cell in batch.properties.get("x", [""] * len(batch.lines))
    ] == cells


def test_the_csv_spectrum_cases(read, test_data):
    cases = sorted((test_data / "csv-spectrum/csvs").glob("*.csv"))
    assert cases
    for case in cases:
        expected = json.loads((case.parent.parent / f"json/{case.stem}.json").read_bytes())
        # The first column becomes the id, and stays a property.
        content = case.read_bytes()
        text = dict.fromkeys(expected[0], CellType(Kind.STRING))
        rows = read(content, key_columns={Role.ID: next(iter(text))}, types=text)
        found = [properties for _, _, properties in rows]
        assert found == expected, case.name
