"""The `cairngraph` command on a pseudo-terminal, with a person's keys."""

import os
import re
import select
import subprocess
import sys
import termios
import time

_WAIT_SECONDS = 60
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\r")
# Ctrl-C is a signal only on a process's controlling terminal.
_START = """
import fcntl, signal, termios
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
signal.signal(signal.SIGINT, signal.default_int_handler)
{prelude}
from cairngraph_ops.cli import main
main()
"""


class Terminal:
    """`received` is all that the command has printed, escapes included."""

    def __init__(self, *arguments, prelude=""):
        self._keyboard, screen = os.openpty()
        termios.tcsetwinsize(screen, (40, 100))
        self.process = subprocess.Popen(
            [sys.executable, "-c", _START.format(prelude=prelude), *map(str, arguments)],
            stdin=screen,
            stdout=screen,
            stderr=screen,
            start_new_session=True,
            env={**os.environ, "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"},
        )
        os.close(screen)
        self.received = b""
        self._seen = 0

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def expect(self, pattern):
        """Wait for `pattern`, and return the text from the last match to the end of this one."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while True:
            text = _ESCAPE.sub("", self.received.decode(errors="ignore"))[self._seen :]
            if found := re.search(pattern, text):
                self._seen += found.end()
                return text[: found.end()]
            assert self._read(deadline), f"no {pattern!r} in {text!r}"

    def ask(self, keys, pattern):
        """Type, and wait for `pattern` and then the next prompt. Return what came before that."""
        self.type(keys)
        return self.expect(pattern) + self.expect(r"\ncairngraph[^\n>]*>")

    def exit_status(self):
        deadline = time.monotonic() + _WAIT_SECONDS
        while self._read(deadline):
            pass
        return self.process.wait(_WAIT_SECONDS)

    def _read(self, deadline):
        if not select.select([self._keyboard], [], [], max(0, deadline - time.monotonic()))[0]:
            return False
        try:
            more = os.read(self._keyboard, 65536)
        except OSError:  # the command has ended
            return False
        self.received += more
        return bool(more)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._keyboard)
