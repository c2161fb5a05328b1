"""Functions that a model may call."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, Final, Generic, ParamSpec, TypeVar, overload

from cairngraph.errors import InvalidArgument

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_NAME: Final = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")  # what every provider accepts


class Tool(Generic[_Arguments, _Result]):
    """A function with the name under which a model knows it. Calling it calls the function."""

    def __init__(
        self,
        function: Callable[_Arguments, _Result],
        name: str | None = None,
        description: str | None = None,
    ) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.name = name or getattr(function, "__name__", "")
        self.description = description
        if not _NAME.fullmatch(self.name):
            raise InvalidArgument(
                f"{self.name!r} cannot name a tool: use up to 64 letters, digits, _ and -",
                field="name",
            )
        if not (description or inspect.getdoc(function)):
            raise InvalidArgument(
                f"the tool {self.name} needs a docstring or description= to tell a model its use",
                field="description",
            )

    def __call__(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        return self.function(*args, **kwargs)


@overload
def tool(function: Callable[_Arguments, _Result], /) -> Tool[_Arguments, _Result]: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None
) -> Callable[[Callable[_Arguments, _Result]], Tool[_Arguments, _Result]]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
) -> object:
    """Make a function, blocking or async, into a tool for `Provider.generate(tools=...)`.

    The model sees its docstring and the types of its parameters, against which its arguments are
    validated. A `ValueError` goes back to the model, to try again. Any other error ends the call.
    """
    if function is None:
        return functools.partial(Tool, name=name, description=description)
    return Tool(function, name, description)
