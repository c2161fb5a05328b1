"""Plays scenarios, and compares their results, side effects and errors."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from cairngraph import GraphEngine
from cairngraph.errors import CairnGraphError
from conformance import notation
from conformance.launcher import serving
from conformance.scenarios import PROCEDURE

_PLAYERS = 4  # at once, so that their commits share syncs
_TIMEOUT_SECONDS = 120
_ERROR = re.compile(r"an? (\w+) should be raised at (compile time|runtime|any time): (\S+)")


class Mismatch(Exception):
    """A scenario did not go as the kit says."""


def run(kit, scenarios, *, shards, optimize=True, timeout_seconds=_TIMEOUT_SECONDS):
    """Return what went wrong, by the name of each scenario that fails on a new server."""

    def play(numbered):
        number, scenario = numbered
        with GraphEngine(target, tenant=f"tck-{number}", timeout_seconds=timeout_seconds) as engine:
            try:
                Player(engine, optimize).play(scenario)
            except (Mismatch, CairnGraphError) as error:
                return f"{type(error).__name__}: {error}"
        return None

    with serving(kit, shards) as target:
        players = ThreadPoolExecutor(_PLAYERS)
        try:
            outcomes = zip(scenarios, players.map(play, enumerate(scenarios)), strict=True)
            return {scenario.name: failure for scenario, failure in outcomes if failure}
        finally:
            players.shutdown(cancel_futures=True)


class Player:
    def __init__(self, engine, optimize):
        self._engine = engine
        self._optimize = optimize
        self._parameters = {}
        self._graph = {}  # as it was last seen
        self._effects = {}
        self._result = self._error = None

    def play(self, scenario):
        for step in scenario.steps:
            self._take(step)

    def _take(self, step):
        text = step.text
        if text == "having executed:":
            self._engine.query(step.query)
            self._graph = None
        elif text == "parameters are:":
            self._parameters = {name: notation.parse(value) for name, value in step.table}
        elif text == "executing query:":
            self._execute_and_watch(step.query)
        elif text == "executing control query:":
            self._execute(step.query)
        elif text.startswith("the result should be"):
            self._check_rows(text, step.table)
        elif text in ("no side effects", "the side effects should be:"):
            self._check_effects({name: int(count) for name, count in step.table if int(count)})
        elif expected := _ERROR.fullmatch(text):
            self._check_error(*expected.groups())
            self._check_effects({})
        else:
            assert text in ("an empty graph", "any graph") or text.startswith(PROCEDURE), text

    def _execute(self, query):
        self._result = self._error = None
        try:
            self._result = self._engine.query(query, self._parameters, optimize=self._optimize)
        except CairnGraphError as error:
            self._error = error

    def _execute_and_watch(self, query):
        before = self._observe() if self._graph is None else self._graph
        self._execute(query)
        after = self._graph = self._observe()
        self._effects = {
            f"{sign}{metric}": count
            for sign, more, less in (("+", after, before), ("-", before, after))
            for metric in more
            if (count := len(more[metric] - less.get(metric, set())))
        }

    def _observe(self):
        """Return the sets by whose differences the kit defines side effects."""
        nodes = self._engine.query(filters={}).nodes
        rows = self._engine.query("MATCH ()-[r]->() RETURN r") if nodes else []
        entities = {("node", node.node_id): node for node in nodes}
        entities |= {("edge", row["r"].edge_id): row["r"] for row in rows}
        return {
            "nodes": {node.node_id for node in nodes},
            "relationships": {row["r"].edge_id for row in rows},
            "labels": {label for node in nodes for label in node.labels},
            "properties": {
                (key, name, notation.comparable(value))
                for key, entity in entities.items()
                for name, value in entity.properties.items()
            },
        }

    def _check_rows(self, text, table):
        if self._error is not None:
            raise Mismatch(f"it raised {self._describe_error()}")
        result, rows = self._result, table[1:]
        if table and list(table[0]) != result.columns:
            raise Mismatch(f"the columns are {result.columns}, not {list(table[0])}")

        def arranged(rows):
            lists = "ignoring element order for lists" not in text
            forms = [tuple(notation.comparable(v, ordered_lists=lists) for v in r) for r in rows]
            return forms if ", in order" in text else Counter(forms)

        actual = [list(row.values()) for row in result]
        if arranged(actual) != arranged(map(notation.parse, row) for row in rows):
            wanted = " ".join(f"| {' | '.join(row)} |" for row in rows)
            raise Mismatch(f"the rows are {actual!r:.1500}\nand not {wanted or 'none':.1500}")

    def _check_effects(self, expected):
        if self._effects != expected:
            raise Mismatch(f"the side effects are {self._effects}, not {expected}")

    def _check_error(self, category, phase, code):
        wanted = f"{category} {code} at {phase}"
        if self._error is None:
            raise Mismatch(f"it returned {self._result!r:.300}, and did not raise {wanted}")
        fault = self._error.query
        if (
            fault is None
            or fault.category != category
            or code not in ("*", fault.code)
            or phase not in ("any time", _phase(fault))
        ):
            raise Mismatch(f"instead of {wanted} it raised {self._describe_error()}")

    def _describe_error(self):
        error, fault = self._error, self._error.query
        kind = (
            f"{fault.category} {fault.code} at {_phase(fault)}" if fault else type(error).__name__
        )
        return f"{kind}: {error}"


def _phase(fault):
    return "runtime" if fault.at_runtime else "compile time"
