"""Replays each case of an event log as a journey, under faults, and compares the audit trails.

The definition has a stage for each activity, and a transition wherever one follows another.
"""

import itertools
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Final

from cairngraph import GraphEngine
from cairngraph.errors import CairnGraphError, OutcomeUnknown, Unavailable
from cairngraph.journey import JourneyEngine, StageSpec
from cairngraph_ops.chaos.cluster.event_log import Event
from cairngraph_ops.chaos.cluster.faults import FAULTS
from cairngraph_ops.chaos.cluster.kinds import Kind
from cairngraph_ops.chaos.cluster.rig import Rig

_TYPE: Final = "event-log"
_START: Final = "(start)"
_END: Final = "(end)"
_FAULT_SECONDS: Final = (0.5, 3.0)
_CALM_SECONDS: Final = 2.0
_CALL_SECONDS: Final = 10
_PAUSE_SECONDS: Final = 0.05
_PROBLEMS_SHOWN: Final = 5
# From the stages' side, so that both copies of each edge are read.
_COUNT: Final = "MATCH (s:Stage) RETURN sum(COUNT { (s)<-[:ADVANCED_TO]-() }) AS moves"
_TRAIL: Final = """
    MATCH (ji:JourneyInstance {id: $id})-[r:ADVANCED_TO]->(s:Stage)
    RETURN r.from_stage AS source, s.name AS target, r.context.event AS cells, ji.status AS status
    ORDER BY r.timestamp"""


@dataclass(slots=True)
class Replayed:
    cases: int
    events: int
    faults: int = 0
    seconds: float = 0
    problems: list[str] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        yield from self.problems[:_PROBLEMS_SHOWN]
        outcome = (
            f"FAILED: {len(self.problems):,} problems"
            if self.problems
            else "PASSED: each audit trail equals the log"
        )
        yield (
            f"{outcome}, in {self.cases:,} cases of {self.events:,} events, with {self.faults:,}"
            f" faults in {self.seconds:.0f} s"
        )


class Replay:
    def __init__(self, rig: Rig, tenant: str, cases: Mapping[str, Sequence[Event]]) -> None:
        self._rig = rig
        self._tenant = tenant
        self._cases = cases
        self._stop = threading.Event()
        self._result = Replayed(len(cases), sum(map(len, cases.values())))

    def run(
        self, faults: Sequence[Kind], seed: int, clients: int, say: Callable[[str], None]
    ) -> Replayed:
        rig, result, random, began = self._rig, self._result, Random(seed), time.monotonic()
        with (
            GraphEngine(rig.target(), tenant=self._tenant) as graph,
            ThreadPoolExecutor(clients) as pool,
        ):
            journeys = JourneyEngine(graph)
            journeys.define_journey(_TYPE, self._stages())
            playing = [pool.submit(self._play, journeys, *each) for each in enumerate(self._cases)]
            try:
                for kind in itertools.cycle(random.sample(faults, len(faults))):
                    what = FAULTS[kind].inject(rig, random)
                    done = sum(each.done() for each in playing)
                    say(f"{time.monotonic() - began:7.1f} s  {done:,} cases done; {kind}: {what}")
                    result.faults += 1
                    wait(playing, random.uniform(*_FAULT_SECONDS))
                    rig.heal()
                    if kind is Kind.CORRUPT:  # damage that nothing has read must not meet the next
                        rig.verify()
                    if not wait(playing, _CALM_SECONDS).not_done:
                        break
                result.problems += filter(None, [each.result() for each in playing])
            finally:
                self._stop.set()
                pool.shutdown(wait=False, cancel_futures=True)
            result.seconds = time.monotonic() - began
            result.problems += self._compare(graph)
        return result

    def _stages(self) -> list[StageSpec]:
        follows: dict[str, dict[str, None]] = {_START: {}}
        for events in self._cases.values():
            for source, target in itertools.pairwise(_path(events)):
                follows.setdefault(source, {})[target] = None
        return [*(StageSpec(name, [*after]) for name, after in follows.items()), StageSpec(_END)]

    def _play(self, journeys: JourneyEngine, number: int, case: str) -> str | None:
        instance_id, events = f"case:{case}", self._cases[case]
        calls = [
            partial(journeys.start, _TYPE, case, instance_id),
            *(
                partial(journeys.advance, instance_id, e.activity, {"event": e.cells})
                for e in events
            ),
            partial(journeys.advance, instance_id, _END),
        ]
        for place, call in enumerate(calls):
            try:
                self._insist(partial(call, request_id=f"{number}/{place}"))
            except CairnGraphError as error:
                return f"case {case!r}, call {place}: {type(error).__name__}: {error}"
        return None

    def _insist(self, call: Callable[..., object]) -> None:
        """Send one request until it is answered, as an application would."""
        deadline = time.monotonic() + 2 * self._rig.patience_seconds
        while True:
            try:
                call(timeout_seconds=_CALL_SECONDS)
                return
            except (Unavailable, OutcomeUnknown):
                if self._stop.wait(_PAUSE_SECONDS) or time.monotonic() > deadline:
                    raise

    def _compare(self, graph: GraphEngine) -> Iterator[str]:
        for case, events in self._cases.items():
            cells = [*(event.cells for event in events), None]
            moves = zip(itertools.pairwise(_path(events)), cells, strict=True)
            logged = [(*move, each, "completed") for move, each in moves]
            trail = [tuple(row.values()) for row in graph.query(_TRAIL, {"id": f"case:{case}"})]
            if trail != logged:
                pairs = enumerate(itertools.zip_longest(trail, logged), 1)
                place, (got, wanted) = next(each for each in pairs if each[1][0] != each[1][1])
                yield f"case {case!r}, move {place}: the trail has {got}, and the log {wanted}"
        moves_logged = self._result.events + self._result.cases
        if (moves_seen := graph.query(_COUNT)[0]["moves"]) != moves_logged:
            yield f"the stages have {moves_seen:,} edges, for {moves_logged:,} moves"
        if not (verification := self._rig.verify()).consistent:
            yield f"replicas differ: {verification.replicas}"
        for process in self._rig.processes + self._rig.retired:
            if "Traceback" in process.output():
                yield f"there is a traceback in {process.name}.log"


def _path(events: Sequence[Event]) -> list[str]:
    return [_START, *(event.activity for event in events), _END]
