"""Imports of what only the extra `genai` installs."""

import contextlib
from collections.abc import Iterator

from cairngraph.errors import FailedPrecondition


class MissingExtra(FailedPrecondition):
    """The libraries that speak to language models are not installed."""


@contextlib.contextmanager
def importing_the_extra() -> Iterator[None]:
    """Turn a failed import in the block into an error that says what to install."""
    try:
        yield
    except ImportError as error:
        raise MissingExtra(
            f"language models need an extra: pip install '.[genai]' in a clone ({error})"
        ) from error
