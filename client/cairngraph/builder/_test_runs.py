"""Runs a project's own tests in the sandbox, and counts them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final

from cairngraph.builder._sandbox import PROJECT_FOLDER, Sandbox, SandboxRun

_OUTPUT_MAX_CHARACTERS: Final = 3000

# `unittest discover` would pass over folders without __init__.py, and tests that are functions.
_PYTHON_RUNNER: Final = """
import asyncio, functools, importlib.util, inspect, os, sys, traceback, unittest

def call(function):
    if inspect.iscoroutine(result := function()):
        asyncio.run(result)

def fail(reason):
    raise ImportError(reason)

class Result(unittest.TextTestResult):
    passed = 0
    def addSuccess(self, test):
        self.passed += 1

sys.path[:0] = [os.getcwd(), os.path.abspath("src")]
suite = unittest.TestSuite()
for path in sys.argv[1:]:
    sys.path.append(os.path.dirname(os.path.abspath(path)))
    spec = importlib.util.spec_from_file_location(path[:-3].replace("/", "."), path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        broken = functools.partial(fail, traceback.format_exc())
        suite.addTest(unittest.FunctionTestCase(lambda b=broken: b(), description=path))
        continue
    suite.addTest(unittest.defaultTestLoader.loadTestsFromModule(module))
    for name, each in vars(module).items():
        if name.startswith("test") and inspect.isfunction(each) and each.__module__ == spec.name:
            suite.addTest(unittest.FunctionTestCase(lambda f=each: call(f), description=name))
del sys.argv[1:]
result = unittest.TextTestRunner(sys.stdout, buffer=True, resultclass=Result).run(suite)
failed = len(result.errors) + len(result.failures) + len(result.unexpectedSuccesses)
print(f"# pass {result.passed}\\n# fail {failed}")
sys.exit(bool(failed))
"""


@dataclass(frozen=True, slots=True)
class Tally:
    """Skipped tests are in neither count. `problem` quotes the output, if any failed."""

    passed: int
    failed: int
    problem: str | None


def run_python(sandbox: Sandbox, files: Mapping[str, str], tests: list[str]) -> Tally:
    # Without `site`, a project cannot come to need a package that happens to be installed.
    return _tally(sandbox.run(["python3", "-ISBu", "-c", _PYTHON_RUNNER, *tests], files), 0)


def run_node(sandbox: Sandbox, files: Mapping[str, str], tests: list[str]) -> Tally:
    command = ["node", "--test", "--test-reporter=tap", "--test-concurrency=1", *tests]
    run = sandbox.run(command, files)
    # Node counts a file that has no test as one that passed.
    passes = re.findall(rf"^ok \d+ - (?:{PROJECT_FOLDER}/)?(.*)$", run.output, re.MULTILINE)
    return _tally(run, sum(name in tests for name in passes))


def _tally(run: SandboxRun, empty_files: int) -> Tally:
    counts = dict(re.findall(r"^# (pass|fail|cancelled) (\d{1,9})$", run.output, re.MULTILINE))
    passed = max(0, int(counts.get("pass", 0)) - empty_files)
    failed = int(counts.get("fail", 0)) + int(counts.get("cancelled", 0))
    if run.exceeded:
        passed, reason = 0, f"the tests passed the sandbox's cap on {run.exceeded}"
    elif "pass" not in counts or (run.exit_status and not failed):
        passed, reason = 0, f"the tests ended early, with status {run.exit_status}"
    elif failed:
        reason = f"{failed} of {passed + failed} tests failed"
    elif not passed:
        reason = "the test files hold no test that runs"
    else:
        return Tally(passed, 0, None)
    first_failure = re.search(r"^ *not ok |^={70}$", run.output, re.MULTILINE)
    start = first_failure.start() if first_failure else -_OUTPUT_MAX_CHARACTERS
    return Tally(passed, failed or 1, f"{reason}\n{run.output[start:][:_OUTPUT_MAX_CHARACTERS]}")
