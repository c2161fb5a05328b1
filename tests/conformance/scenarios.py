"""Reads the kit's feature files."""

import re
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from gherkin.parser import Parser
from gherkin.pickles.compiler import Compiler

FAILURES = Path(__file__).with_name("failures.txt")
PROCEDURE = "there exists a procedure "


@dataclass(frozen=True)
class Step:
    text: str
    query: str
    table: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Scenario:
    """One scenario, or one example of an outline. Named like "Match2[11]" or "List5[42].3"."""

    name: str
    title: str
    steps: tuple[Step, ...]


def load(kit, keep=lambda path: True):
    """Return the scenarios of the feature files that `keep` admits."""
    paths = sorted((kit / "features").rglob("*.feature"))
    return [scenario for path in paths if keep(path) for scenario in _read(path, kit)]


def known_failures():
    """Return the names in failures.txt. What follows a name on its line is a comment."""
    lines = FAILURES.read_text().splitlines()
    return {line.split()[0] for line in lines if line.strip() and not line.startswith("#")}


def _read(path, kit):
    pickles = Compiler().compile({**Parser().parse(path.read_text("utf-8")), "uri": str(path)})
    examples = Counter()
    for pickle in pickles:
        number, _, title = pickle["name"].partition(" ")
        examples[number] += 1
        example = f".{examples[number]}" if len(pickle["astNodeIds"]) > 1 else ""
        steps = _with_own_procedures([_step(step, kit) for step in pickle["steps"]])
        yield Scenario(f"{path.stem}{number}{example}", title, tuple(steps))


def _step(step, kit):
    if named := re.fullmatch(r"the (\S+) graph", step["text"]):
        script = kit / "graphs" / named[1] / f"{named[1]}.cypher"
        return Step("having executed:", script.read_text("utf-8").rstrip().rstrip(";"), ())
    argument = step.get("argument", {})
    rows = argument.get("dataTable", {}).get("rows", ())
    table = tuple(tuple(cell["value"] for cell in row["cells"]) for row in rows)
    return Step(step["text"].strip(), argument.get("docString", {}).get("content", ""), table)


def _with_own_procedures(steps):
    """Scenarios define one name in different ways, and share a server, so each way gets a name."""
    for step in steps:
        if step.text.startswith(PROCEDURE):
            name = step.text.removeprefix(PROCEDURE).partition("(")[0]
            own = f"{name}_{zlib.crc32(repr(step).encode()):08x}"
            steps = [
                Step(each.text.replace(name, own), each.query.replace(name, own), each.table)
                for each in steps
            ]
    return steps
