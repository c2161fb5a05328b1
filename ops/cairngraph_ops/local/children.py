"""Starting and stopping the `cairngraph` command as a child process."""

import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import IO, Final

# Longer than a server allows itself to stop.
_STOP_SECONDS: Final = 25


def start_child(
    arguments: Sequence[str],
    *,
    stderr: IO[bytes] | None = None,
    env: Mapping[str, str] | None = None,
) -> subprocess.Popen[bytes]:
    """Run a server command that ends when this process does."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "cairngraph_ops", *arguments, "--exit-with-stdin"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        env=env,
        # Ctrl-C then reaches only the parent, which stops its children in order.
        start_new_session=True,
    )


def stop_children(children: Sequence[subprocess.Popen[bytes]]) -> None:
    """Ask all to stop, kill any that does not, and wait until they are gone."""
    for child in children:
        child.terminate()
        child.send_signal(signal.SIGCONT)  # a suspended process acts on nothing else
    for child in children:
        try:
            child.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()
        if child.stdin is not None:
            child.stdin.close()


def describe_exit(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
