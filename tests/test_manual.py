"""The manual is true: its examples run as printed, and its limits are those of the code."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cairngraph import limits
from cairngraph.embedded import find_server

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "examples.py").write_text(examples(page))
    try:
        subprocess.run([sys.executable, "examples.py"], cwd=tmp_path, check=True, timeout=120)
    finally:
        if server := find_server(tmp_path / "data"):
            os.kill(server.pid, signal.SIGTERM)


def test_the_table_of_limits_is_complete_and_right():
    units = {"": 1, "KiB": 1024, "MiB": 1024**2}
    rows = re.findall(r"\| ([\d,]+) ?(\w*) \| `(\w+)` \|", (ROOT / "docs/limits.md").read_text())
    stated = {name: int(number.replace(",", "")) * units[unit] for number, unit, name in rows}
    assert stated == {
        name: value for name, value in vars(limits).items() if re.fullmatch("[A-Z][A-Z_]+", name)
    }
