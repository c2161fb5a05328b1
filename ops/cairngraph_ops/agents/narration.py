"""A build's events, as lines for a person or for a program."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, Final

from cairngraph.builder import BuildEvent
from cairngraph_ops.formats.words import counted, printable

_SUMMARY_MAX_CHARACTERS: Final = 160


def as_json(event: BuildEvent) -> None:
    print(json.dumps({"event_type": event.event_type, "data": event.data}), flush=True)


def as_text(event: BuildEvent) -> None:
    for line in _lines(event.event_type, event.data):
        print(printable(line), flush=True)  # most of it is a model's


def _lines(event_type: str, data: Mapping[str, Any]) -> Iterator[str]:
    match event_type:
        case "build_started":
            yield f"Build {data['build_id']}"
        case "recall":
            past = ", ".join(solution["project"] for solution in data["solutions"])
            yield f"Project {data['project']}" + (f", recalling {past}" if past else "")
        case "phase_start":
            yield f"{data['phase']}: {', '.join(data['agents']) or 'no agent has work'}"
        case "agent_output":
            how = " (edited)" if data["edited"] else " (again)" if data["rerun"] else ""
            yield f"  {data['agent']}{how}: {_brief(data['content'])}"
            if data["files"]:
                yield f"    {', '.join(data['files'])}"
        case "quality_gate" if data["passed"]:
            yield "  The gate is passed."
        case "quality_gate":
            for check in data["checks"]:
                for finding in check["findings"]:
                    where = finding["path"] or check["name"]
                    first_line = finding["message"].strip().partition("\n")[0]
                    yield f"  {where}: {_brief(first_line)}"
            again = ", ".join(data["reruns"])
            yield f"  The gate sends back {again}." if again else "  The gate has failed."
        case "checkpoint":
            yield f"  Checkpoint: the task {data['checkpoint_id']} needs a reviewer's decision."
            yield "    Use the console's inbox, or Ctrl-C and then --resume ID --decide approve."
        case "build_stalled":
            yield "  Stalled."
        case "build_complete" | "build_failed" if "checks" in data:
            yield from _scorecard(data)


def _scorecard(data: Mapping[str, Any]) -> Iterator[str]:
    yield f"Score {data['ctq_score']} of 100, {'verified' if data['verified'] else 'not verified'}"
    for check in data["checks"]:
        status, note = check["status"].replace("_", " "), check["note"]
        counts = f"{check['passed']} of {check['total']}"
        yield f"  {check['name']:<14}{status:<9}{counts}" + (f": {note}" if note else "")
    yield ", ".join(counted(data[f"{noun}s"], noun) for noun in ("file", "line", "token"))


def _brief(text: str) -> str:
    return textwrap.shorten(text, _SUMMARY_MAX_CHARACTERS, placeholder=" ...")
