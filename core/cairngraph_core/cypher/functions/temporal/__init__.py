"""The functions that make temporal values: from the clock, text, a map or other such values."""

from cairngraph_core.cypher.functions.temporal import between, constructors  # noqa: F401
