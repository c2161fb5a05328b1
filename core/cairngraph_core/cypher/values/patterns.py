"""Regular expressions, matched by RE2 in time that is linear in the text.

A backtracking matcher can take years over one short string, and would hold up the router meanwhile.
"""

from functools import lru_cache

from cairngraph_core.cypher import faults
from cairngraph_core.cypher.values.types import Value


def matches(text: Value, pattern: Value) -> bool | None:
    """`text =~ pattern`. The whole of the text must match."""
    if type(text) is not str or type(pattern) is not str:
        return None
    import pyarrow.compute

    return bool(pyarrow.compute.match_substring_regex(text, _checked(pattern)).as_py())


@lru_cache(maxsize=64)
def _checked(pattern: str) -> str:
    import pyarrow.compute

    try:
        pyarrow.compute.match_substring_regex("", pattern)
    except ValueError as error:
        raise faults.argument_error(str(error), "InvalidRegularExpression") from None
    return rf"\A(?:{pattern})\z"
