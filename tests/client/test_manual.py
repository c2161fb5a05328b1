"""The examples in docs/sdk.md run as they are printed."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from cairngraph.embedded import find_server

MANUAL = Path(__file__).parents[2] / "docs" / "sdk.md"


def test_the_examples_run(tmp_path):
    program = "\n".join(re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL))
    (tmp_path / "examples.py").write_text(program)
    try:
        subprocess.run([sys.executable, "examples.py"], cwd=tmp_path, check=True, timeout=120)
    finally:
        if server := find_server(tmp_path / "data"):
            os.kill(server.pid, signal.SIGTERM)
