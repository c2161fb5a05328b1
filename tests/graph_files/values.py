"""Names and values that are hard to write down, and a comparison that forgives nothing."""

from hypothesis import strategies as st

from cairngraph import Vector
from cairngraph.temporal import Date, DateTime, Duration, LocalDateTime, LocalTime, Time
from cairngraph_ops.formats.columns import stored_form

_PIECES = [
    *" \t\r\n,;|\"'`~:{}[]()=-@$\\aø\ufeff\u2028",
    *("id", "node_id", "Labels", "source_id", "edge_type", "properties", "$date", "007", "NA"),
    *(":ID", ":IGNORE", ":int", "{escaped:true}", "sep=;", "Total", "embedding"),
]
names = st.lists(st.sampled_from(_PIECES), min_size=1, max_size=3).map("".join)

_int64 = st.integers(-(2**63), 2**63 - 1)
_days = st.integers(-365_243_219_160, 365_241_780_470) | st.integers(-30_000, 30_000)
_seconds = st.builds(lambda days, second: days * 86_400 + second, _days, st.integers(0, 86_399))
_fraction = st.integers(0, 10**9 - 1)
_time_of_day = st.integers(0, 86_400 * 10**9 - 1)
_offset = st.just(0) | st.integers(-18 * 3600, 18 * 3600)

SCALARS = [
    st.booleans(),
    _int64,
    st.floats(),
    names | st.sampled_from(["", "\0"]),
    st.binary(max_size=4),
    st.builds(Vector, st.lists(st.floats(width=32), min_size=1, max_size=3)),
    st.builds(Date, _days),
    st.builds(LocalTime, _time_of_day),
    st.builds(Time, _time_of_day, _offset),
    st.builds(LocalDateTime, _seconds, _fraction),
    st.builds(DateTime, _seconds, _fraction, _offset, st.sampled_from(["", "UTC", "a;b]"])),
    st.builds(Duration, _int64, _int64, _int64, _fraction),
]
values = st.recursive(
    st.one_of(SCALARS),
    lambda inner: (
        st.lists(inner | st.none(), max_size=3)
        | st.dictionaries(names, inner | st.none(), max_size=2)
    ),
    max_leaves=4,
)


def exactly(value):
    """Return what equals another's only if types and bits do: 1 is not 1.0, and NaN is NaN."""
    if isinstance(value, dict):
        return {key: exactly(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [exactly(item) for item in value]
    if isinstance(value, Vector):
        return f"Vector({list(value)})"
    return repr(stored_form(value))
