"""Functions of strings. Positions and lengths count Unicode code points, from 0."""

import uuid

from cairngraph_core.cypher import faults
from cairngraph_core.cypher.functions.registry import Environment, scalar
from cairngraph_core.cypher.values import Type, check_list_size
from cairngraph_core.cypher.values.sizes import check_string_size


@scalar("trim", Type.STRING, returns=Type.STRING)
def trim(text: str) -> str:
    return text.strip()


@scalar("ltrim", Type.STRING, returns=Type.STRING)
def trim_left(text: str) -> str:
    return text.lstrip()


@scalar("rtrim", Type.STRING, returns=Type.STRING)
def trim_right(text: str) -> str:
    return text.rstrip()


@scalar("toLower", Type.STRING, returns=Type.STRING)
@scalar("lower", Type.STRING, returns=Type.STRING)
def lower(text: str) -> str:
    return text.lower()


@scalar("toUpper", Type.STRING, returns=Type.STRING)
@scalar("upper", Type.STRING, returns=Type.STRING)
def upper(text: str) -> str:
    return text.upper()


@scalar("left", Type.STRING, Type.INTEGER, returns=Type.STRING)
def left(text: str, length: int) -> str:
    return text[: _natural("left", length)]


@scalar("right", Type.STRING, Type.INTEGER, returns=Type.STRING)
def right(text: str, length: int) -> str:
    return text[max(0, len(text) - _natural("right", length)) :]


@scalar("substring", Type.STRING, Type.INTEGER, Type.INTEGER, returns=Type.STRING, optional=1)
def substring(text: str, start: int, length: int | None = None) -> str:
    end = None if length is None else start + _natural("substring", length)
    return text[_natural("substring", start) : end]


@scalar("replace", Type.STRING, Type.STRING, Type.STRING, returns=Type.STRING)
def replace(text: str, old: str, new: str) -> str:
    if len(new) > len(old):
        check_string_size(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


@scalar("split", Type.STRING, Type.STRING, returns=Type.LIST)
def split(text: str, separator: str) -> list[str]:
    check_list_size(text.count(separator))
    return text.split(separator) if separator else list(text)


@scalar("randomUUID", returns=Type.STRING, takes_environment=True, stable=False)
def random_uuid(environment: Environment) -> str:
    return str(uuid.UUID(int=environment.random.getrandbits(128), version=4))


def _natural(function: str, number: int) -> int:
    if number < 0:
        message = f"{function}() takes no negative number, but got {number}"
        raise faults.argument_error(message, "NumberOutOfRange")
    return number
