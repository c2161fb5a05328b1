"""Linearizability of registers, judged by Porcupine, which is a Go library.

The driver beside this file is compiled on first use, into the user's cache directory. That needs
Go, and once the means to fetch the library.
"""

import functools
import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Final

import msgspec

_SOURCES: Final = ("go.mod", "go.sum", "main.go")
_BUILD_MAX_SECONDS: Final = 240


class NotRun(Exception):
    """The check gave no answer. The message says why."""


class Call(msgspec.Struct, frozen=True):
    kind: str  # "read", "write" or "swap". A register starts at 0.
    value: int
    expected: int
    start_ns: int
    end_ns: int


class _Finding(msgspec.Struct, frozen=True):
    timed_out: bool
    stuck: int  # the first call to end that the longest valid order leaves out


def check(registers: Mapping[str, Sequence[Call]]) -> dict[str, Call]:
    """Return, for each register whose calls are not linearizable, a call that does not fit."""
    result = subprocess.run(
        [_driver()], input=msgspec.json.encode(registers), stdout=subprocess.PIPE, check=True
    )
    findings = msgspec.json.decode(result.stdout, type=dict[str, _Finding])
    illegal = {key: registers[key][f.stuck] for key, f in findings.items() if not f.timed_out}
    if findings and not illegal:
        raise NotRun(f"Porcupine ran out of time on {', '.join(findings)}")
    return illegal


@functools.cache
def _driver() -> Path:
    sources = {name: (resources.files(__name__) / name).read_bytes() for name in _SOURCES}
    digest = hashlib.sha256(b"".join(sources.values())).hexdigest()[:16]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cairngraph"
    driver = cache / f"porcupine-{digest}"
    if not driver.exists():
        try:
            _build(sources, driver)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise NotRun(f"Porcupine could not be built: {error}") from error
    return driver


def _build(sources: Mapping[str, bytes], driver: Path) -> None:
    go = shutil.which("go")
    if go is None:
        raise NotRun("Porcupine needs Go, and there is no `go` on PATH")
    driver.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=driver.parent) as scratch:
        for name, source in sources.items():
            Path(scratch, name).write_bytes(source)
        result = subprocess.run(
            [go, "build", "-buildvcs=false", "-o", "driver", "."],
            cwd=scratch,
            capture_output=True,
            text=True,
            timeout=_BUILD_MAX_SECONDS,
        )
        if result.returncode:
            raise NotRun(f"Porcupine could not be built: {result.stderr.strip()}")
        Path(scratch, "driver").replace(driver)
