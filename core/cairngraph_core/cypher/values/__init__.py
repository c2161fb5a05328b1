"""The values of a running statement, and what Cypher's operators do with them.

A value is a property value (`cairngraph.values`), a `Node`, a `Relationship` or a `Path`, or a list
or a map of values. Lists and maps are shared freely and never changed. A vector acts as a list of
floats. Every operator takes any values, gives null for null where Cypher does, and raises an error
from `faults` for operands that it has no meaning for.
"""

from cairngraph_core.cypher.values.arithmetic import (
    add,
    affirm,
    check_int64,
    divide,
    modulo,
    multiply,
    negate,
    power,
    subtract,
)
from cairngraph_core.cypher.values.comparison import (
    equals,
    greater,
    greater_or_equal,
    grouping_key,
    less,
    less_or_equal,
    not_equals,
    order_key,
)
from cairngraph_core.cypher.values.entities import Node, Path, Relationship
from cairngraph_core.cypher.values.operators import (
    as_list,
    contains,
    ends_with,
    get_property,
    is_in,
    list_slice,
    logical_xor,
    starts_with,
    subscript,
    truth,
)
from cairngraph_core.cypher.values.patterns import matches
from cairngraph_core.cypher.values.sizes import check_list_size, entities_in, size_of
from cairngraph_core.cypher.values.text import to_text
from cairngraph_core.cypher.values.types import Type, Value, describe, type_of

__all__ = [
    "Node",
    "Path",
    "Relationship",
    "Type",
    "Value",
    "add",
    "affirm",
    "as_list",
    "check_int64",
    "check_list_size",
    "contains",
    "describe",
    "divide",
    "ends_with",
    "entities_in",
    "equals",
    "get_property",
    "greater",
    "greater_or_equal",
    "grouping_key",
    "is_in",
    "less",
    "less_or_equal",
    "list_slice",
    "logical_xor",
    "matches",
    "modulo",
    "multiply",
    "negate",
    "not_equals",
    "order_key",
    "power",
    "size_of",
    "starts_with",
    "subscript",
    "subtract",
    "to_text",
    "truth",
    "type_of",
]
