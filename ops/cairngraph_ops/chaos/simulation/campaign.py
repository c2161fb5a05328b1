"""Many schedules in a row, and what `cairngraph chaos --simulate` says about them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Final

from cairngraph_ops.chaos.history import Outcome
from cairngraph_ops.chaos.simulation.schedule import Plan, Run, run_schedule

_PROGRESS_SCHEDULES: Final = 500
_ANOMALIES_SHOWN: Final = 3  # the first is the cause of most that follow


@dataclass(slots=True)
class Totals:
    schedules: int = 0
    seconds: float = 0  # of virtual time
    operations: Counter[Outcome] = field(default_factory=Counter)
    reached: Counter[str] = field(default_factory=Counter)
    failed_seeds: list[int] = field(default_factory=list)
    not_checked: set[str] = field(default_factory=set)

    def add(self, run: Run) -> None:
        self.schedules += 1
        self.seconds += run.seconds
        self.reached += run.reached
        self.not_checked.update(run.verdict.not_checked)
        for counts in run.verdict.counts.values():
            self.operations += counts
        if run.verdict.anomalies:
            self.failed_seeds.append(run.plan.seed)


def simulate(schedules: int, first_seed: int, say: Callable[[str], None]) -> Totals:
    """Run the schedules of consecutive seeds, and `say` how they went: in full, if only one."""
    totals = Totals()
    for seed in range(first_seed, first_seed + schedules):
        run = run_schedule(Plan.of(seed))
        totals.add(run)
        if schedules == 1:
            say("\n".join([str(run.plan), *run.story, f"Fingerprint {run.fingerprint}"]))
        if run.verdict.anomalies:
            say(f"Seed {seed} fails. Replay it with: cairngraph chaos --simulate 1 --seed {seed}")
            for anomaly in run.verdict.anomalies[:_ANOMALIES_SHOWN]:
                say(f"  {anomaly}")
        if totals.schedules % _PROGRESS_SCHEDULES == 0 and totals.schedules < schedules:
            say(f"{totals.schedules:,} of {schedules:,} schedules run")
    say(_summary(totals, first_seed))
    return totals


def _summary(totals: Totals, first_seed: int) -> str:
    outcomes = ", ".join(f"{totals.operations[outcome]:,} {outcome.value}" for outcome in Outcome)
    failed = len(totals.failed_seeds)
    return "\n".join(
        [
            *(f"{count:>10,}  {event}" for event, count in sorted(totals.reached.items())),
            f"Operations: {outcomes}, in {totals.seconds:,.0f} s of virtual time",
            *(f"Not checked: {reason}" for reason in sorted(totals.not_checked)),
            f"{'FAIL' if failed else 'PASS'}: {failed:,} of {totals.schedules:,} schedules from"
            f" seed {first_seed} show an anomaly",
        ]
    )
