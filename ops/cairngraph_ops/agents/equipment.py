"""What a process needs before it takes a step. A lack is reported before any work is claimed."""

from dataclasses import dataclass
from importlib.util import find_spec

from cairngraph.builder import Sandbox, SandboxUnavailable
from cairngraph.errors import FailedPrecondition, InvalidArgument
from cairngraph.genai import MissingExtra, Provider
from cairngraph.limits import MODEL_DEFAULT_DEADLINE_SECONDS


@dataclass(frozen=True)
class ModelFlags:
    model: str | None
    base_url: str | None
    cheap_model: str | None
    cheap_base_url: str | None
    timeout_seconds: float | None

    def provider(self) -> Provider:
        if not self.model:
            raise FailedPrecondition(
                "no language model is configured: name one with --model or CAIRNGRAPH_MODEL,"
                " such as openai:gpt-4o or ollama:llama3.2"
            )
        if not (find_spec("pydantic_ai") and find_spec("jinja2")):
            raise MissingExtra("language models need an extra: pip install '.[genai]' in a clone")
        seconds = self.timeout_seconds
        if seconds is None:
            seconds = MODEL_DEFAULT_DEADLINE_SECONDS
        elif not 0 < seconds < float("inf"):
            raise InvalidArgument("--model-timeout-seconds must be a number above 0")
        cheap = None
        if self.cheap_model:
            cheap = Provider(self.cheap_model, self.cheap_base_url, timeout_seconds=seconds)
        return Provider(self.model, self.base_url, cheap=cheap, timeout_seconds=seconds)


def sandbox_warnings(sandbox: Sandbox) -> list[str]:
    """Say of each language whose code cannot be run here that it will not be, and why."""
    languages: dict[str, list[str]] = {}
    for language, program in (("Python", "python3"), ("Node", "node")):
        try:
            sandbox.run([program, "--version"], {})
        except SandboxUnavailable as error:
            languages.setdefault(str(error), []).append(language)
    return [
        f"generated {' and '.join(names)} code will not be run or tested: {reason}"
        for reason, names in languages.items()
    ]
