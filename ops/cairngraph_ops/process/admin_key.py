"""The first key of a router, which makes it require one of every caller.

It comes from a file or a variable and never from a flag, which other users of a machine can read.
"""

import os
import re
from pathlib import Path
from typing import Final

from cairngraph.errors import InvalidArgument
from cairngraph.limits import ADMIN_KEY_MIN_CHARACTERS

_VARIABLE: Final = "CAIRNGRAPH_ADMIN_KEY"
_MAX_CHARACTERS: Final = 4096


def read_admin_key(file: Path | None) -> str | None:
    """An empty one is refused, so that a secret that failed to load never opens a server."""
    if file is not None:
        with file.expanduser().open(encoding="utf-8-sig", errors="replace") as opened:
            source, key = str(file), opened.read(2 * _MAX_CHARACTERS).strip()
    elif _VARIABLE in os.environ:
        source, key = _VARIABLE, os.environ[_VARIABLE].strip()
    else:
        return None
    if not re.fullmatch(f"[!-~]{{{ADMIN_KEY_MIN_CHARACTERS},{_MAX_CHARACTERS}}}", key):
        raise InvalidArgument(
            f"the admin key in {source} must be {ADMIN_KEY_MIN_CHARACTERS} to {_MAX_CHARACTERS}"
            " ASCII characters with no spaces; `openssl rand -hex 32` makes one"
        )
    return key


def child_environment(admin_key: str | None) -> dict[str, str]:
    """Return this process's variables, with that admin key and no other."""
    others = {name: text for name, text in os.environ.items() if not name.startswith(_VARIABLE)}
    return others if admin_key is None else others | {_VARIABLE: admin_key}
