"""Works out a pipeline's constants, in the forms that servers take on trust."""

from collections.abc import Callable, Sequence
from typing import Final

from cairngraph.errors import InvalidArgument
from cairngraph.limits import SEARCH_MAX_HITS
from cairngraph.values import Vector
from cairngraph_core.cypher.values import Value, size_of
from cairngraph_core.model.embeddings import components
from cairngraph_router.cypher.expressions import compile_expression
from cairngraph_router.cypher.pushdown.step import Constant, Use
from cairngraph_router.cypher.run import Run

_OPERAND_MAX_BYTES: Final = 1024  # a server may copy one into each of a chunk's rows
_LIST_MAX_BYTES: Final = 4 * 1024 * 1024  # it is sent again for each page
_IDS_MAX: Final = 10_000
_COUNT_MAX: Final = 2**62


class Constants:
    def __init__(self, constants: Sequence[Constant]) -> None:
        self._steps = [(compile_expression(x.expression, ()), _FORMS[x.use]) for x in constants]

    async def evaluate(self, run: Run) -> list[Value] | None:
        """Return None if one is too large or is wrong, which the router's own steps deal with."""
        try:
            return [form((await evaluate(run, [()]))[0]) for evaluate, form in self._steps]
        except (InvalidArgument, _Unfit):
            return None


class _Unfit(Exception):
    pass


def _require(condition: bool) -> None:
    if not condition:
        raise _Unfit


def _operand(value: Value) -> Value:
    if type(value) is str:
        _require(len(value) <= _OPERAND_MAX_BYTES)
    elif type(value) not in (int, float):
        _require(size_of([value], _OPERAND_MAX_BYTES) <= _OPERAND_MAX_BYTES)
    return value


def _list(value: Value) -> Value:
    _require(type(value) is list)
    if len(value) == 1:  # as for most searches of an index, and quicker to judge
        return [_operand(value[0])]
    _require(size_of(value, _LIST_MAX_BYTES) <= _LIST_MAX_BYTES)
    return value


def _ids(value: Value) -> list[str]:
    _require(len(_list(value)) <= _IDS_MAX)
    return list({item: None for item in value if type(item) is str})


def _count(bounds: list[Value]) -> int:
    _require(all(type(bound) is int and bound >= 0 for bound in bounds))
    return min(int(sum(bounds)), _COUNT_MAX)


def _label(value: Value) -> Value:
    _require(value is None or type(value) is str)
    return _operand(value)


def _vector(value: Value) -> Vector:
    return Vector.from_bytes(components(value).tobytes())


def _hits(value: Value) -> Value:
    _require(type(value) is int and 0 < value <= SEARCH_MAX_HITS)
    return value


_FORMS: Final[dict[Use, Callable[[Value], Value]]] = {
    Use.OPERAND: _operand,
    Use.LIST: _list,
    Use.IDS: _ids,
    Use.COUNT: _count,
    Use.LABEL: _label,
    Use.VECTOR: _vector,
    Use.HITS: _hits,
}
