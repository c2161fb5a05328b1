"""Keys by which nodes are found from their values, in one process's memory."""

from collections.abc import Sequence
from typing import Final

from cairngraph.values import Value, Vector

# A list can equal a vector that it rounds to, which no hash would follow.
_KEYLESS: Final = frozenset((type(None), list, dict, Vector))


def index_key(values: Sequence[Value]) -> int | None:
    """Return a key that equal values share, if they have one. Unequal ones may share it too."""
    return hash(tuple(values)) if _KEYLESS.isdisjoint(map(type, values)) else None


def have_keys(values: Sequence[Value]) -> bool:
    """Tell whether each of `values` can be looked up."""
    return _KEYLESS.isdisjoint(map(type, values))
