"""Runs rows: starts the systems that each needs, alternates between them, and stops them."""

import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from cairngraph_ops.bench.rows import Row
from cairngraph_ops.bench.systems.setup import Setup, Site
from cairngraph_ops.bench.trials.sample import Sample
from cairngraph_ops.bench.workload import Workload


@dataclass
class Side:
    """One system's part in a row. It has samples only if all its answers were right."""

    name: str
    installed: bool
    samples: list[Sample] = field(default_factory=list)
    error: str | None = None

    @property
    def median(self) -> float | None:
        return statistics.median(s.value for s in self.samples) if self.samples else None

    @property
    def recall(self) -> float | None:
        """The lowest of any run."""
        return min((s.recall for s in self.samples if s.recall is not None), default=None)


@dataclass(frozen=True)
class Result:
    row: Row[Any]
    ours: Side
    peer: Side

    @property
    def ratio(self) -> float | None:
        if self.ours.median is None or self.peer.median is None:
            return None
        return self.row.unit.ratio(self.ours.median, self.peer.median)

    @property
    def missed(self) -> bool:
        ratio, target = self.ratio, self.row.target
        return ratio is not None and target is not None and ratio < target

    @property
    def failed(self) -> bool:
        return bool(self.ours.error or self.peer.error)


@dataclass(frozen=True)
class Plan:
    rows: Sequence[Row[Any]]
    workload: Callable[[float], Workload]  # for a `Setup.size`; the same object each time
    runs: int
    peers: Path
    scratch: Path | None  # under which systems keep their files; None for the temporary one


def run(plan: Plan, progress: Callable[[str], None]) -> list[Result]:
    results = []
    with closing(_Systems(plan, progress)) as systems:
        for index, row in enumerate(plan.rows):
            progress(f"[{index + 1}/{len(plan.rows)}] {row.title}")
            results.append(_run_row(plan, row, systems))
            # Even an idle server takes some of the processor from those being measured.
            later = plan.rows[index + 1 :]
            systems.keep_only({setup for row in later for setup in (row.ours, row.peer)})
    return results


def _run_row(plan: Plan, row: Row[Any], systems: "_Systems") -> Result:
    setups = (row.ours, row.peer)
    ours, peer = sides = [
        Side(setup.name, installed=setup.peer is None or setup.peer.activate(plan.peers))
        for setup in setups
    ]

    def samples_of(side: Side, setup: Setup[Any]) -> Iterator[Sample]:
        first_of_ours = ours.samples[0] if side is peer and ours.samples else None
        yield from row.trial(systems.get(setup), plan.workload(setup.size), first_of_ours)

    trials = [samples_of(side, setup) for side, setup in zip(sides, setups, strict=True)]
    # Both are loaded before either is timed, so that their runs are close together.
    for side, setup in zip(sides, setups, strict=True):
        if side.installed:
            systems.start(setup)
    for _ in range(plan.runs):
        for side, trial in zip(sides, trials, strict=True):
            if side.installed and not side.error:
                try:
                    side.samples.extend(islice(trial, 1))
                except Exception as error:  # one side's failure must not cost the other rows
                    side.samples.clear()
                    side.error = f"{type(error).__name__}: {error}"
    return Result(row, ours, peer)


class _Systems:
    """The systems now running, each in a directory of its own."""

    def __init__(self, plan: Plan, progress: Callable[[str], None]) -> None:
        self._plan = plan
        self._progress = progress
        self._running: dict[Setup[Any], tuple[object, ExitStack]] = {}
        self._failed: dict[Setup[Any], Exception] = {}

    def start(self, setup: Setup[Any]) -> None:
        """Starts a system unless that has been tried. A failure is kept for `get` to raise."""
        if setup in self._running or setup in self._failed:
            return
        self._progress(f"  preparing {setup.name}")
        plan = self._plan
        try:
            with ExitStack() as stack:
                directory = stack.enter_context(
                    tempfile.TemporaryDirectory(prefix="cairngraph-bench-", dir=plan.scratch)
                )
                site = Site(Path(directory).resolve(), plan.peers, plan.workload(setup.size))
                self._running[setup] = (stack.enter_context(setup.open(site)), stack.pop_all())
        except Exception as error:
            self._failed[setup] = error

    def get(self, setup: Setup[Any]) -> object:
        if setup in self._failed:
            raise self._failed[setup]
        return self._running[setup][0]

    def keep_only(self, needed: set[Setup[Any]]) -> None:
        # Through one stack, so that a system that fails to stop leaves no other running.
        with ExitStack() as stopping:
            for setup in [each for each in self._running if each not in needed]:
                stopping.push(self._running.pop(setup)[1])

    def close(self) -> None:
        self.keep_only(set())
