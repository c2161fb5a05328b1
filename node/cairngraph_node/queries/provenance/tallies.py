"""Sums up agents' contributions from their index, a stretch of it at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Final

from cairngraph.internal.v1.provenance_pb2 import ProvenanceAnswer, Sum, TalliesQuestion, Tally
from cairngraph_node.queries.view import View
from cairngraph_node.shard import keys
from cairngraph_node.shard.history import indexes
from cairngraph_node.shard.history.indexes import Contribution
from cairngraph_node.storage.store import Store

_ENTRIES_PER_ANSWER: Final = 5000  # few enough to be read with no pause
_TALLIES_PER_ANSWER: Final = 500


@dataclass(slots=True)
class _Group:
    """Contributions that a key may see all or none of, newest first."""

    positions: list[bytes] = field(default_factory=list)
    members: list[Contribution] = field(default_factory=list)

    def fill(self, tally: Tally) -> None:
        positions, members = self.positions, self.members
        tally.names.extend(members[0].names)
        tally.of_edge, tally.count = bool(members[0].end_ids), len(members)
        tally.last_timestamp = _timestamp(positions[0])
        for saying, texts in (
            (tally.agent_name, [member.agent_name for member in members]),
            (tally.agent_type, [member.agent_type for member in members]),
        ):
            if text := next(filter(None, texts), ""):
                saying.text, saying.timestamp = text, _timestamp(positions[texts.index(text)])
        _sum_up([member.confidence for member in members], tally.confidence)
        _sum_up([member.processing_time_ms for member in members], tally.processing_time_ms)


async def tallies(view: View, question: TalliesQuestion) -> ProvenanceAnswer:
    (shard,) = view.shards.values()
    floor = max(question.floor, shard.state.retention.horizon(view.tenant))
    newest = indexes.newest_first(keys.stamp(view.timestamp, live=True))
    too_old = indexes.newest_first(keys.stamp(floor, live=True))
    prefix = indexes.contributions_in(view.tenant)
    start = max(question.after_agent_id.encode() + b"\1", question.after + b"\0")
    entries = _entries(shard.replica.store, prefix, start, too_old)
    groups: dict[tuple[bytes, tuple[str, ...], bool, bytes], _Group] = {}
    answer = ProvenanceAnswer()
    for count, (agent_id, position, value) in enumerate(entries, 1):
        if newest <= position < too_old:
            member = indexes.decode_contribution(value)
            apart = position if question.with_ends and member.end_ids else b""
            name = agent_id, member.names, bool(member.end_ids), apart
            group = groups.get(name) or groups.setdefault(name, _Group())
            group.positions.append(position)
            group.members.append(member)
        if count == _ENTRIES_PER_ANSWER or len(groups) == _TALLIES_PER_ANSWER:
            answer.next = agent_id + b"\0" + position
            break
    for (agent_id, _, _, apart), group in groups.items():
        group.fill(tally := answer.tallies.add(agent_id=agent_id.decode()))
        if apart:
            tally.end_ids.extend(group.members[0].end_ids)
            is_deletion = not indexes.newest_first(apart)[keys.STAMP_BYTES - 1]
            tally.ends_at = tally.last_timestamp - is_deletion
    return answer


def _entries(
    store: Store, prefix: bytes, start: bytes, too_old: bytes
) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Yield agent ids, positions and values. Of an agent's that are too old, only the first."""
    while True:
        for key, value in store.scan(prefix + start, keys.after(prefix)):
            agent_id, _, position = key[len(prefix) :].partition(b"\0")
            yield agent_id, position, value
            if position >= too_old:
                start = agent_id + b"\1"
                break
        else:
            return


def _timestamp(position: bytes) -> int:
    return keys.timestamp_of(indexes.newest_first(position[: keys.STAMP_BYTES]))


def _sum_up(numbers: list[float | None], into: Sum) -> None:
    given = [number for number in numbers if number is not None]
    into.count, into.total = len(given), sum(given)
