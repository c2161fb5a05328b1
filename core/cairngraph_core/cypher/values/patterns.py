"""Regular expressions, matched by RE2 in time that is linear in the text.

A backtracking matcher can take years over one short string, and would hold up the router meanwhile.
"""

from functools import lru_cache
from typing import Any, Final

import re2

from cairngraph.limits import QUERY_REGEX_MAX_CHARACTERS
from cairngraph_core.cypher import faults
from cairngraph_core.cypher.values.types import Value

_PROGRAM_MAX_BYTES: Final = 1024 * 1024
# A match cannot be interrupted, and at worst takes a step for each instruction at each character.
_STEPS_MAX: Final = 2**28


def matches(text: Value, pattern: Value) -> bool | None:
    """`text =~ pattern`. The whole of the text must match."""
    if type(text) is not str or type(pattern) is not str:
        return None
    program = _compiled(pattern)
    if program.programsize * len(text) > _STEPS_MAX:
        raise faults.too_large("this regular expression is too complex for so long a text")
    return program.fullmatch(text.encode()) is not None


@lru_cache(maxsize=64)
def _compiled(pattern: str) -> Any:
    if len(pattern) > QUERY_REGEX_MAX_CHARACTERS:
        message = f"a regular expression has at most {QUERY_REGEX_MAX_CHARACTERS:,} characters"
        raise faults.too_large(message)
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.max_mem = _PROGRAM_MAX_BYTES
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        message = f"bad regular expression: {reason}"
        raise faults.argument_error(message, "InvalidRegularExpression") from None
