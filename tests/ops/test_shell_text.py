"""How `cairngraph query` reads its input and lays out a table, with no server."""

import io
import itertools
from datetime import date

import pytest
from rich.cells import cell_len

from cairngraph import errors
from cairngraph_ops.shell.parameters import parse_assignment
from cairngraph_ops.shell.splitting import is_complete, lines_of, split
from cairngraph_ops.shell.table import table_lines
from cairngraph_ops.shell.texts import read_lines
from graph_files.values import exactly


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("RETURN 1;RETURN 2", [(1, "RETURN 1"), (1, "RETURN 2")]),
        ("// a; b\n\n;;/* c;\n*/ RETURN 4 / 2; // d", [(4, "RETURN 4 / 2")]),
        ("RETURN ';\\';\n:x', \";\", `;``;`;", [(1, "RETURN ';\\';\n:x', \";\", `;``;`")]),
        ("RETURN 1 // it's;\n;", [(1, "RETURN 1 // it's;")]),
        ("RETURN 'http://a'; :commit;", [(1, "RETURN 'http://a'"), (1, ":commit")]),
        (" :param x=a;'b\nMATCH (n\n:A)", [(1, ":param x=a;'b"), (2, "MATCH (n\n:A)")]),
    ],
)
def test_statements_end_at_semicolons_and_commands_with_their_line(text, pieces):
    assert [(piece.line, piece.text) for piece in split(lines_of(text))] == pieces


def test_a_statement_is_complete_once_it_has_its_semicolon():
    assert all(map(is_complete, ["", ":help", "RETURN 1; // done"]))
    assert not any(map(is_complete, ["RETURN 1", "RETURN ';", "RETURN 1; RETURN", "/* ;"]))


def test_input_that_never_ends_is_refused():
    with pytest.raises(errors.InvalidArgument, match="comment that starts on line 2 never ends"):
        list(split(["RETURN 1;\n", "/* RETURN 2;\n"]))
    with pytest.raises(errors.InvalidArgument, match="line 1 is over 1 MiB"):
        list(split(itertools.repeat("RETURN 'so on and so forth' AS text\n")))


def lines(content):
    return list(read_lines(io.BufferedReader(io.BytesIO(content)), "in"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_a_script_may_be_saved_by_any_editor(encoding):
    assert lines("RETURN\r\n'ø'".encode(encoding)) == ["RETURN\n", "'ø'"]


def test_a_script_in_an_unknown_encoding_is_refused_by_line():
    with pytest.raises(errors.InvalidArgument, match="in, line 2: this is not UTF-8"):
        lines("RETURN\n'ø'".encode("cp1252"))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("x=12", 12),
        ("$x => -1.5", -1.5),
        ("x=null", None),
        ("x=007", "007"),
        ("x=NaN", "NaN"),
        ('x="12"', "12"),
        ("x=a=b", "a=b"),
        ("x=", ""),
        ('x=[1, {"$date": "2024-02-29"}]', [1, date(2024, 2, 29)]),
    ],
)
def test_a_parameter_is_json_or_else_text(text, value):
    assert exactly(parse_assignment(text)) == exactly(("x", value))


@pytest.mark.parametrize("text", ["x", "x=[1,", "x='a'", "x=1e999", "x=99999999999999999999"])
def test_a_mistaken_parameter_is_not_taken_for_text(text):
    with pytest.raises(errors.InvalidArgument):
        parse_assignment(text)


def test_a_table_aligns_its_cells_and_disarms_them():
    rows = [["東京", 7], ["\x1b[2J\n\u202e", 1.5], ["null", None], ["", "7"]]
    assert list(table_lines(["name", "n\a"], rows)) == [
        r"name              | n\u0007",
        r"------------------+--------",
        r"東京              |       7",
        r"\u001b[2J\n\u202e |     1.5",
        r"'null'            | null",
        r"''                | 7",
    ]


def test_a_table_starts_before_its_rows_end():
    endless = ([number] for number in itertools.count())
    assert list(itertools.islice(table_lines(["n"], endless), 3)) == ["n", "---", "  0"]


def test_long_cells_are_folded_on_a_screen_and_whole_elsewhere():
    rows = [["a", "語" * 30], ["b", "x" * 10_000]]
    on_screen = list(table_lines(["k", "text"], rows, screen_width=40))
    assert max(map(cell_len, on_screen)) <= 40
    assert "".join(on_screen).count("語") == 30
    assert on_screen[-1].endswith("...")
    assert list(table_lines(["k", "text"], rows))[-1] == "b | " + "x" * 10_000
