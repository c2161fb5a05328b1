"""Reads the values of `$name` that a user gives."""

import re
from pathlib import Path
from typing import Final

from cairngraph.errors import InvalidArgument
from cairngraph.values import Value
from cairngraph_core.formats import tagged
from cairngraph_ops.formats.columns import stored_form
from cairngraph_ops.shell.texts import read_lines

# `=>` is how other Cypher shells write it.
_ASSIGNMENT: Final = re.compile(r"\s*\$?(?P<name>\w+)\s*=>?\s*(?P<value>.*)", re.DOTALL)
_JSON: Final = re.compile(r'[\[{"].*|true|false|null|-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?', re.S)


def parse_assignment(text: str) -> tuple[str, Value]:
    """Read NAME=VALUE. The value is JSON if it starts like JSON, and otherwise text."""
    if not (parts := _ASSIGNMENT.fullmatch(text)):
        raise InvalidArgument(f"{text!r:.60} is not NAME=VALUE")
    name, value = parts["name"], parts["value"]
    if len(value) > 1 and value[0] == value[-1] == "'":
        raise InvalidArgument(f"parameter {name}: put text between double quotes, or none")
    try:
        return name, stored_form(tagged.loads(value) if _JSON.fullmatch(value.rstrip()) else value)
    except (ValueError, InvalidArgument) as error:
        raise InvalidArgument(f"parameter {name}: {error}") from None


def read_parameters(path: Path) -> dict[str, Value]:
    """Read a file that holds one JSON object."""
    with path.open("rb") as file:
        text = "".join(read_lines(file, str(path)))
    try:
        parameters = tagged.loads(text)
    except ValueError as error:
        raise InvalidArgument(f"{path} is not JSON: {error}") from None
    if not isinstance(parameters, dict):
        raise InvalidArgument(f"{path} must hold one JSON object, between {{ and }}")
    return parameters
