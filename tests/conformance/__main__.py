"""Runs some of the kit's scenarios, and says in detail why any of them fails."""

import argparse
import os
import re
import sys
import textwrap
from collections import Counter
from pathlib import Path

_TESTS = Path(__file__).resolve().parents[1]
sys.path[0] = str(_TESTS)

from conformance import runner, scenarios  # noqa: E402


def main():
    parser = argparse.ArgumentParser("python tests/conformance", description=__doc__)
    parser.add_argument(
        "only", nargs="*", help="folders, features or scenarios: temporal Match2 'List5[42]'"
    )
    parser.add_argument("--shards", type=int, default=1)
    parser.add_argument("--no-optimize", action="store_true")
    parser.add_argument("--timeout", type=float, default=20, help="seconds for each statement")
    parser.add_argument("--new", action="store_true", help="leave out what failures.txt names")
    parser.add_argument("--names", action="store_true", help="print lines for failures.txt")
    options = parser.parse_args()

    data = _TESTS.parent / os.environ.get("CAIRNGRAPH_TEST_DATA", "../shared/data")
    kit = data.resolve() / "opencypher-tck"
    chosen = _choose(kit, options.only)
    if not chosen:
        sys.exit(f"no such scenarios in {kit}")
    failures = runner.run(
        kit,
        chosen,
        shards=options.shards,
        optimize=not options.no_optimize,
        timeout_seconds=options.timeout,
    )
    hidden = scenarios.known_failures() if options.new else set()
    for scenario in chosen:
        if scenario.name in failures and scenario.name not in hidden:
            print(f"{scenario.name}  {scenario.title}")
            if not options.names:
                queries = [s.query for s in scenario.steps if s.text == "executing query:"]
                print(textwrap.indent("\n".join([*queries, failures[scenario.name], ""]), "    "))
    by_feature = Counter(name.partition("[")[0] for name in failures)
    print(*(f"{feature}:{count}" for feature, count in by_feature.items()), file=sys.stderr)
    passed = len(chosen) - len(failures)
    print(f"{passed} of {len(chosen)} pass ({passed / len(chosen):.2%})", file=sys.stderr)
    sys.exit(bool(failures.keys() - hidden))


def _choose(kit, wanted):
    def scenarios_of(word):
        place, bracket, _ = word.partition("[")
        found = scenarios.load(kit, lambda path: place in (*path.parts, path.stem))
        return [s for s in found if not bracket or re.match(rf"{re.escape(word)}(\.|$)", s.name)]

    return [each for word in wanted or ["features"] for each in scenarios_of(word)]


main()
