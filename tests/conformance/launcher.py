"""`cairngraph serve` with the kit's test procedures, which the real command has no way to add."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from cairngraph.embedded import find_server
from cairngraph_ops.local.children import stop_children
from conformance import notation, scenarios

_START_SECONDS = 120


@contextmanager
def serving(kit, shards):
    """Yield the target of a new server. It logs to our standard error."""
    search_path = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    with tempfile.TemporaryDirectory(prefix="tck-") as data:
        process = subprocess.Popen(
            [
                *(sys.executable, "-P", "-m", __name__, kit, "serve", f"--data={data}"),
                *(f"--shards={shards}", "--listen=127.0.0.1:0", "--http=127.0.0.1:0"),
                *("--log-level=warning", "--exit-with-stdin"),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            # Time zones come from the tzdata package, since machines differ on their history.
            env={**os.environ, "PYTHONPATH": os.pathsep.join(search_path), "PYTHONTZPATH": ""},
        )
        try:
            deadline = time.monotonic() + _START_SECONDS
            while (advert := find_server(Path(data))) is None:
                assert process.poll() is None, "the server exited"
                assert time.monotonic() < deadline, "the server did not start"
                time.sleep(0.02)
            yield f"grpc://{advert.address}"
        finally:
            stop_children([process])


def _register(step):
    """Make a procedure that answers with those rows of the step's table that match its input."""
    from cairngraph_core.cypher.values import Type
    from cairngraph_router.cypher.procedures.registry import Field, Procedure, register

    def fields(text):
        return tuple(Field(name, Type[kind]) for name, kind in re.findall(r"(\w+) :: (\w+)", text))

    signature = re.match(r"(\S+)\((.*)\) :: \((.*)\)", step.text.removeprefix(scenarios.PROCEDURE))
    parameters, columns = fields(signature[2]), fields(signature[3])
    rows = [tuple(map(notation.parse, row)) for row in step.table[1:]]
    inputs = len(parameters)

    async def call(run, calls):
        return [[row[inputs:] for row in rows if row[:inputs] == tuple(given)] for given in calls]

    register(Procedure(signature[1], parameters, columns, call))


def _main():
    from cairngraph_ops.cli import main

    kit = Path(sys.argv.pop(1))
    for scenario in scenarios.load(
        kit, lambda path: scenarios.PROCEDURE in path.read_text("utf-8")
    ):
        for step in scenario.steps:
            if step.text.startswith(scenarios.PROCEDURE):
                _register(step)
    main()


if __name__ == "__main__":
    _main()
