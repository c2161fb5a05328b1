"""The result of a trial, as text."""

from collections import Counter
from collections.abc import Iterator
from textwrap import shorten
from typing import Final

from cairngraph_ops.chaos.cluster.kinds import Kind
from cairngraph_ops.chaos.cluster.trial import Result
from cairngraph_ops.chaos.history import Outcome

_MIB: Final = 1024 * 1024
_EXAMPLES_MAX: Final = 3  # of each kind of anomaly
_EXAMPLE_MAX_CHARACTERS: Final = 1000


def lines(result: Result, seed: int) -> Iterator[str]:
    verdict = result.verdict
    yield f"{'Workload':<14}{'ok':>10}{'failed':>10}{'unknown':>10}"
    for name, counts in verdict.counts.items():
        yield f"{name:<14}" + "".join(f"{counts[outcome]:>10,}" for outcome in Outcome)
    if result.episodes:
        yield ""
        yield from _faults(result)
    yield ""
    yield f"Longest pause in writes: {result.longest_pause_seconds:.2f} s"
    yield f"Elections: {result.elections:,}"
    yield f"Snapshots installed: {result.snapshots:,}"
    yield (
        f"Largest log on disk: {result.largest_log_bytes / _MIB:.2f} MiB"
        f" (trimmed above {result.log_max_bytes / _MIB:g} MiB)"
    )
    yield ""
    shown = Counter[str]()
    for anomaly in verdict.anomalies:
        shown[anomaly.kind] += 1
        if shown[anomaly.kind] <= _EXAMPLES_MAX:
            yield shorten(str(anomaly), _EXAMPLE_MAX_CHARACTERS)
    for reason in verdict.not_checked:
        yield f"This check did not run: {reason}"
    if verdict.anomalies:
        summary = "FAILED: " + ", ".join(f"{kind} ({count:,})" for kind, count in shown.items())
    elif verdict.not_checked:
        summary = "INCOMPLETE: no anomaly in the checks that ran"
    else:
        summary = "PASSED: no lost write and no anomaly"
    yield f"{summary}, in {result.seconds:.0f} s with seed {seed}"


def _faults(result: Result) -> Iterator[str]:
    yield f"{'Fault':<14}{'times':>10}   longest pause in writes, with no second fault"
    for kind in Kind:
        if times := sum(episode.kinds.count(kind) for episode in result.episodes):
            pauses = [
                each.longest_pause_seconds for each in result.episodes if each.kinds == [kind]
            ]
            yield f"{kind:<14}{times:>10}{max(pauses, default=0):>8.2f} s"
