"""What a server's log says of a fault. No call causes one, so a small program plays the server."""

import json
import os
import subprocess
import sys

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
PROGRAM = f"""
import logging, sys
from cairngraph_core.rpc.server import as_reportable
from cairngraph_core.telemetry.tracing import Kind, Span
from cairngraph_ops.process.lifecycle import configure_logging

form, data = sys.argv[1:]
configure_logging("router", "debug", as_json=form == "json")
with Span("call", Kind.ENTRY, "00-{TRACE_ID}-00f067aa0ba902b7-01", {{}}):
    try:
        try:
            {{}}[data]
        except KeyError:
            int(data)
    except ValueError as error:
        as_reportable(error)
logging.getLogger("httpx").info("POST /v1?key=%s", data)
logging.getLogger("asyncio").error("Exception in callback f(%r)", data)
assert not any(name.startswith("opentelemetry") for name in sys.modules)
"""


def log(form, unredacted="0"):
    return subprocess.run(
        [sys.executable, "-c", PROGRAM, form, "private"],
        env={**os.environ, "CAIRNGRAPH_LOG_UNREDACTED": unredacted},
        capture_output=True,
        text=True,
        check=True,
    ).stderr


def test_a_fault_is_logged_with_its_trace_and_without_its_data():
    text = log("json")
    fault, foreign = map(json.loads, text.splitlines())
    assert (fault["level"], fault["trace_id"]) == ("ERROR", TRACE_ID)
    assert "KeyError\n" in fault["exception"]
    assert fault["exception"].endswith("ValueError")
    assert foreign["logger"] == "asyncio"
    assert "trace_id" not in foreign
    assert "private" not in text


def test_an_operator_can_ask_for_the_whole_text():
    text = log("text", unredacted="1")
    assert f"ERROR [router] a call failed unexpectedly trace_id={TRACE_ID}\n" in text
    assert "KeyError: 'private'" in text
