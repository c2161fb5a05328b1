"""The spellings that import and export share."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cairngraph.temporal import Date, DateTime, Duration, LocalDateTime, LocalTime, Time
from cairngraph_ops.formats import columns, formulas, iso8601, tagged
from graph_files.values import exactly, names, values


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("=1+1", "'=1+1"),
        ("+47 123", "'+47 123"),
        ("-5", "'-5"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("  =1", "'  =1"),
        ("\tx", "'\tx"),
        ("\uff1d1", "'\uff1d1"),
        ("'=1", "''=1"),
        ("a;=1", "a;'=1"),
        ("a\n=1", "a\n'=1"),
        ("a=1, -2", "a=1, -2"),
        ("'tis", "'tis"),
        ("", ""),
    ],
)
def test_only_what_could_start_a_formula_is_escaped(text, escaped):
    assert formulas.escape(text) == escaped


@settings(derandomize=True, max_examples=500)
@given(st.text("'\"=-a ;\t\r\n", max_size=8))
def test_escaping_is_safe_and_is_undone_exactly(text):
    escaped = formulas.escape(text)
    assert not re.search(r'^[\t\r\n]|(^|[;\t\r\n])[ "]*[-=]', escaped)
    assert formulas.unescape(escaped) == text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Date(19_782), "2024-02-29"),
        (Date(-719_529), "-0001-12-31"),
        (Date(365_241_780_471), "+999999999-12-31"),
        (LocalTime(1), "00:00:00.000000001"),
        (Time(3600 * 10**9, -5430), "01:00:00-01:30:30"),
        (LocalDateTime(-1, 500_000_000), "1969-12-31T23:59:59.5"),
        (DateTime(0, 0, 3600, "Europe/Oslo"), "1970-01-01T01:00:00+01:00[Europe/Oslo]"),
        (Duration(14, -3, 3661, 0), "P1Y2M-3DT1H1M1S"),
        (Duration(0, 0, -1, 750_000_000), "PT-0.25S"),
        (Duration(0, 0, 0, 0), "PT0S"),
    ],
)
def test_temporal_text(value, text):
    assert iso8601.to_text(value) == text
    assert tagged.loads(tagged.dumps(value)) == value


def test_a_zone_alone_gives_the_offset():
    assert iso8601.parse_datetime("2024-07-01 12:00[Europe/Oslo]").offset_seconds == 7200


@settings(derandomize=True, deadline=None, max_examples=200)
@given(values)
def test_json_holds_every_value_exactly(value):
    assert exactly(tagged.loads(tagged.dumps(value))) == exactly(value)


def test_tags_that_are_not_ours_stay_maps():
    assert tagged.loads('[{"$oid": "1"}, {"$date": 5}]') == [{"$oid": "1"}, {"$date": 5}]


@settings(derandomize=True, deadline=None)
@given(st.lists(names, unique=True, max_size=3))
def test_any_names_can_be_quoted(labels):
    assert columns.split_labels(columns.join_labels(labels)) == labels
    assert [columns.unquote_property(columns.quote_property(name)) for name in labels] == labels
