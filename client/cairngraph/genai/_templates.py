"""Prompts with variables."""

import functools
import json
from collections.abc import Sized
from typing import TYPE_CHECKING, Any, Final

from cairngraph.errors import InvalidArgument
from cairngraph.genai._extra import importing_the_extra
from cairngraph.limits import PROMPT_MAX_CHARACTERS

if TYPE_CHECKING:
    from jinja2 import Environment

_EXPONENT_MAX: Final = 64


class PromptTemplate:
    """A Jinja2 template in Jinja2's sandbox, so that it can be stored and edited as data.

    It can read the values that it is given, but not change them or reach Python through them. A
    value is never itself read as a template. A variable that is not given is an error. Its time and
    memory have no bound, so a server must not render one that a caller wrote.

    Attributes:
        source: The template's text.
        variables: The names that it reads.
    """

    def __init__(self, source: str) -> None:
        environment = _environment()
        from jinja2 import TemplateSyntaxError, meta

        _require_short(len(source))
        try:
            self._template = environment.from_string(source)
            self.variables = frozenset(meta.find_undeclared_variables(environment.parse(source)))
        except TemplateSyntaxError as error:
            raise InvalidArgument(
                f"line {error.lineno} of the template: {error.message}", field="source"
            ) from None
        except (RecursionError, SyntaxError):  # Python's own bounds, on the code that it becomes
            raise InvalidArgument("the template is nested too deeply", field="source") from None
        self.source = source

    def render(self, /, **values: object) -> str:
        """Return the prompt."""
        from jinja2 import TemplateError

        parts, length = [], 0
        try:
            for part in self._template.generate(values):
                parts.append(part)
                length += len(part)
                _require_short(length)
        except (TemplateError, ArithmeticError, TypeError, ValueError, RecursionError) as error:
            raise InvalidArgument(f"the template cannot be rendered: {error}") from None
        return "".join(parts)


def as_json(value: object) -> str:
    """Return a value as a model should read it. Quoted, stored text cannot pose as the prompt."""
    return json.dumps(value, ensure_ascii=False, default=str)


def _require_short(characters: int) -> None:
    if characters > PROMPT_MAX_CHARACTERS:
        raise InvalidArgument(f"a prompt may have at most {PROMPT_MAX_CHARACTERS:,} characters")


def _multiply(left: Any, right: Any) -> Any:
    for repeated, times in ((left, right), (right, left)):
        if isinstance(repeated, Sized) and isinstance(times, int):
            _require_short(len(repeated) * times)
    return left * right


def _power(base: Any, exponent: Any) -> Any:
    if exponent > _EXPONENT_MAX:
        raise OverflowError(f"an exponent may be at most {_EXPONENT_MAX}")
    return base**exponent


@functools.cache
def _environment() -> "Environment":
    with importing_the_extra():
        from jinja2 import DictLoader, StrictUndefined
        from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(
        loader=DictLoader({}), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.intercepted_binops = frozenset({"*", "**"})
    environment.binop_table |= {"*": _multiply, "**": _power}
    environment.filters["json"] = as_json
    return environment
