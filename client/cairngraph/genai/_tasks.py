"""One thing to ask of a model, and whether a cheap model is likely to manage it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Final, Literal, TypeAlias

from cairngraph.genai._tools import Tool

OutputMode: TypeAlias = Literal["tool", "native", "prompted"]

_SIMPLE_MAX_CHARACTERS: Final = 2000
_CODE_OR_REASONING: Final = re.compile(
    r"```|\b(?:why|step by step|trade-?offs?|(?:analy[sz]|architect|assess|compar|debug|deriv"
    r"|design|evaluat|implement|optimi[sz]|refactor)\w*|code|plan|prove|reason|review)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Task:
    """The arguments of `Provider.generate`."""

    prompt: str
    system: str
    output: Any
    tools: Sequence[Tool[..., Any]]
    check: Callable[[Any], object] | None

    def looks_simple(self) -> bool:
        """Say whether it is short, has no tools, and asks for neither code nor reasoning."""
        text = f"{self.system}\n{self.prompt}"
        return (
            not self.tools
            and len(text) <= _SIMPLE_MAX_CHARACTERS
            and not _CODE_OR_REASONING.search(text)
        )


@dataclass(frozen=True)
class Settings:
    """How a provider asks. See `Provider`."""

    max_retries: int
    max_output_tokens: int | None
    temperature: float | None
    output_mode: OutputMode | None
