"""Running workloads to their end, and judging them."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Final

from cairngraph_ops.chaos.client import Client
from cairngraph_ops.chaos.history import Anomaly, Outcome
from cairngraph_ops.chaos.porcupine import NotRun
from cairngraph_ops.chaos.workloads import Workload

_CONCLUDE_PAUSE_SECONDS: Final = 0.2


@dataclass(slots=True)
class Verdict:
    counts: dict[str, Counter[Outcome]] = field(default_factory=dict)  # by workload
    anomalies: list[Anomaly] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)  # which check did not run, and why


async def drive(
    workloads: Sequence[Workload],
    client: Client,
    random: Random,
    stop: asyncio.Event,
    pause_seconds: float,
) -> None:
    """Be one client until `stop` is set, and wait `pause_seconds` on average between steps."""
    while not stop.is_set():
        await random.choice(workloads).step(client, random)
        await asyncio.sleep(random.uniform(0, 2 * pause_seconds))


async def conclude(workloads: Sequence[Workload], client: Client) -> None:
    """Make the final reads, however often they have to be tried. The caller bounds the wait."""
    for workload in workloads:
        while not await workload.conclude(client):
            await asyncio.sleep(_CONCLUDE_PAUSE_SECONDS)


def judge(workloads: Sequence[Workload]) -> Verdict:
    verdict = Verdict()
    for workload in workloads:
        operations = workload.history.operations
        verdict.counts[workload.name] = Counter(operation.outcome for operation in operations)
        try:
            verdict.anomalies += workload.check()
        except NotRun as reason:
            verdict.not_checked.append(f"{workload.name}: {reason}")
        verdict.anomalies += [
            Anomaly("unexpected error", f"{operation.error} from {operation}")
            for operation in operations
            if operation.surprising
        ]
    return verdict
