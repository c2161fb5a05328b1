"""Runs the `cairngraph` command in this process, which spares each test a start-up."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace
from unittest import mock

from cairngraph_ops.cli import main


def run(*arguments, stdin=b"", status=0):
    """Check the exit status, and return what was printed as `stdout` and `stderr`."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["cairngraph", *map(str, arguments)]),
        mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin)))),
        mock.patch.object(sys, "excepthook"),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code
        if isinstance(code, str):
            print(code, file=sys.stderr)
    assert (1 if isinstance(code, str) else code) == status, out.getvalue() + err.getvalue()
    return SimpleNamespace(stdout=out.getvalue(), stderr=err.getvalue())
