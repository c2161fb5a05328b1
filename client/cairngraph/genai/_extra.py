"""Imports of what only the extra `genai` installs."""

import contextlib
from collections.abc import Iterator

from cairngraph.errors import FailedPrecondition


@contextlib.contextmanager
def importing_the_extra() -> Iterator[None]:
    """Turn a failed import in the block into an error that says what to install."""
    try:
        yield
    except ImportError as error:
        raise FailedPrecondition(
            f"language models need an extra: pip install 'cairngraph[genai]' ({error})"
        ) from error
