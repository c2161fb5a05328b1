"""Sums up by agent: one entity's history in a ledger, and a tenant's in statistics."""

from collections import Counter, defaultdict

from cairngraph.internal.v1.provenance_pb2 import Sum, Tally
from cairngraph.v1 import provenance_service_pb2 as pb
from cairngraph_core.model.agents import agent_in
from cairngraph_core.tasks import gather
from cairngraph_router.provenance.past import Past
from cairngraph_router.provenance.revisions import Entity


async def read_ledger(past: Past, entity: Entity) -> list[pb.LedgerEntry]:
    """Return the agents in order of first appearance. To purge is not to contribute."""
    entries: dict[str, pb.LedgerEntry] = {}
    async for revision in past.history(entity):
        if revision.subject is None or not (agent := agent_in(revision.agent_metadata)):
            continue
        if agent.id not in entries:
            first = pb.LedgerEntry(agent_id=agent.id, first_timestamp=revision.timestamp)
            entries[agent.id] = first
        entry = entries[agent.id]
        entry.agent_name = agent.name or entry.agent_name
        entry.agent_type = agent.type or entry.agent_type
        entry.contribution_count += 1
        entry.last_timestamp = revision.timestamp
        if revision.key_id and revision.key_id not in entry.key_ids:
            entry.key_ids.append(revision.key_id)
    return list(entries.values())


async def read_statistics(
    past: Past, error_counts: Counter[str], after_agent_id: str, count: int
) -> list[pb.AgentStatistics]:
    """Return those of the first `count` agents after some id."""
    totals: dict[str, Tally] = defaultdict(Tally)

    async def add_shard(shard: int) -> None:
        # An agent among the first of all is among the first of each shard that knows it.
        seen: set[str] = set()
        async for tally in past.tallies(shard, after_agent_id):
            seen.add(tally.agent_id)
            if len(seen) > count:
                return
            _add(totals[tally.agent_id], tally)

    await gather(map(add_shard, past.shards))
    agent_ids = sorted({*totals, *error_counts})[:count]
    return [_statistics(each, totals[each], error_counts[each]) for each in agent_ids]


def _add(total: Tally, tally: Tally) -> None:
    total.count += tally.count
    total.last_timestamp = max(total.last_timestamp, tally.last_timestamp)
    for known, said in ((total.agent_name, tally.agent_name), (total.agent_type, tally.agent_type)):
        if (said.timestamp, said.text) > (known.timestamp, known.text):
            known.CopyFrom(said)
    for whole, part in (
        (total.confidence, tally.confidence),
        (total.processing_time_ms, tally.processing_time_ms),
    ):
        whole.count += part.count
        whole.total += part.total


def _statistics(agent_id: str, total: Tally, error_count: int) -> pb.AgentStatistics:
    return pb.AgentStatistics(
        agent_id=agent_id,
        agent_name=total.agent_name.text,
        agent_type=total.agent_type.text,
        contribution_count=total.count,
        error_count=error_count,
        success_rate=total.count / (total.count + error_count),
        mean_confidence=_mean(total.confidence),
        mean_processing_time_ms=_mean(total.processing_time_ms),
        last_timestamp=total.last_timestamp,
    )


def _mean(numbers: Sum) -> float | None:
    return numbers.total / numbers.count if numbers.count else None
