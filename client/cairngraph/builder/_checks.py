"""The checks of a project, and the score that they add up to. All of it blocks."""

import ast
import fnmatch
import itertools
import json
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import Final

import yaml

from cairngraph.builder import _security, _test_runs
from cairngraph.builder._project import is_test
from cairngraph.builder._records import Agent, Check, Finding, Scorecard
from cairngraph.builder._sandbox import Sandbox, SandboxUnavailable

_WEIGHTS: Final = {"tests": 50, "syntax": 20, "security": 15, "deliverables": 15}
_FINDINGS_MAX: Final = 10
_JAVASCRIPT: Final = (".js", ".mjs", ".cjs")
_LANGUAGES: Final = (
    ("Python", (".py",), "test_*.py", _test_runs.run_python),
    ("JavaScript", _JAVASCRIPT, "*.test.js", _test_runs.run_node),
)
_UNREADABLE: Final = (SyntaxError, ValueError, RecursionError, MemoryError, yaml.YAMLError)


def check_project(
    files: Mapping[str, str], agents: Sequence[Agent], sandbox: Sandbox | None, *, tests: bool
) -> list[Check]:
    """Check all the files, and that `agents` have delivered."""
    checks = [deliverables(files, agents), syntax(files, list(files), sandbox), security(files)]
    return [*checks, run_tests(files, sandbox)] if tests else checks


def findings_of(checks: Sequence[Check]) -> list[Finding]:
    return [finding for check in checks for finding in check.findings]


def score(checks: list[Check]) -> Scorecard:
    points = sum(_WEIGHTS[check.name] * check.passed / max(1, check.total) for check in checks)
    return Scorecard(int(points), all(check.status == "passed" for check in checks), checks)


def deliverables(files: Mapping[str, str], agents: Sequence[Agent]) -> Check:
    paths = [path for path, text in files.items() if text.strip()]
    owing = [agent for agent in agents if agent.delivers]
    findings = [
        Finding(f"{agent.name} must deliver a file that matches {' or '.join(agent.delivers)}")
        for agent in owing
        if not any(fnmatch.filter(paths, pattern) for pattern in agent.delivers)
    ]
    return _check("deliverables", len(owing) - len(findings), len(owing), findings)


def syntax(files: Mapping[str, str], paths: Sequence[str], sandbox: Sandbox | None) -> Check:
    """Parse those of `paths` whose language is known. Parsing runs none of their code."""
    known = [p for p in paths if p.endswith((".py", ".json", ".toml", ".yaml", ".yml"))]
    scripts = [path for path in paths if path.endswith(_JAVASCRIPT)]
    findings = [Finding(fault, path) for path in known if (fault := _parse(path, files[path]))]
    parsed, note = len(known), None
    manifests = {path: text for path, text in files.items() if path.endswith("package.json")}
    for path in scripts:
        try:
            run = _require(sandbox).run(["node", "--check", path], manifests | {path: files[path]})
        except SandboxUnavailable as error:
            note = f"JavaScript was not parsed: {error}"
            break
        parsed += 1
        if run.exit_status:
            findings.append(Finding(run.output.partition("\n    at ")[0][-500:], path))
    return _check("syntax", parsed - len(findings), len(known) + len(scripts), findings, note)


def security(files: Mapping[str, str]) -> Check:
    findings = [
        Finding(fault, path)
        for path, text in files.items()
        for fault in itertools.islice(_hazards(path, text), _FINDINGS_MAX)
    ]
    faulty = {finding.path for finding in findings}
    return _check("security", len(files) - len(faulty), len(files), findings)


def run_tests(files: Mapping[str, str], sandbox: Sandbox | None) -> Check:
    """A language whose tests could not be run counts as one test for each of its test files."""
    passed = total = 0
    findings, notes = [], []
    for language, endings, _, run in _LANGUAGES:
        if not (tests := [path for path in files if is_test(path) and path.endswith(endings)]):
            continue
        try:
            tally = run(_require(sandbox), files, tests)
        except SandboxUnavailable as error:
            notes.append(f"the {language} tests were not run: {error}")
            total += len(tests)
            continue
        passed, total = passed + tally.passed, total + tally.passed + tally.failed
        findings += [Finding(tally.problem)] if tally.problem else []
    if not total:
        names = [name for _, ends, name, _ in _LANGUAGES if any(p.endswith(ends) for p in files)]
        if names:
            findings.append(Finding(f"there is code, but no test named {' or '.join(names)}"))
    return _check("tests", passed, total, findings, "; ".join(notes) or None)


def _check(
    name: str, passed: int, total: int, findings: list[Finding], note: str | None = None
) -> Check:
    if findings:
        return Check(name, "failed", passed, total, findings[:_FINDINGS_MAX], note)
    if note or not total:
        return Check(name, "not_run", passed, total, [], note or "there was nothing to check")
    return Check(name, "passed", passed, total)


def _require(sandbox: Sandbox | None) -> Sandbox:
    if sandbox is None:
        raise SandboxUnavailable("this worker is set to run no code")
    return sandbox


def _parse(path: str, text: str) -> str | None:
    try:
        if path.endswith(".py"):
            compile(text.encode(), path, "exec", dont_inherit=True)
        elif path.endswith(".json"):
            json.loads(text)
        elif path.endswith(".toml"):
            tomllib.loads(text)
        else:
            list(yaml.compose_all(text, yaml.SafeLoader))
    except _UNREADABLE as error:
        return f"{type(error).__name__}: {error}"[:500]
    return None


def _hazards(path: str, text: str) -> Iterator[str]:
    yield from _security.in_any_file(text)
    if path.endswith(_JAVASCRIPT):
        yield from _security.in_javascript(text)
    elif path.endswith(".py"):
        try:
            tree = ast.parse(text.encode())
        except _UNREADABLE:
            yield "it cannot be scanned until it parses"
        else:
            yield from _security.in_python(tree)
