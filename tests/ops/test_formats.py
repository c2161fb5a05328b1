"""The spellings that import and export share."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cairngraph_ops.formats import formulas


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
