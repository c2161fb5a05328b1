"""Searches for paths from one row's node. None uses an edge twice, or one that the row has used."""

from collections.abc import AsyncGenerator, Collection, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from cairngraph_core.cypher.values import Node, Relationship
from cairngraph_router.cypher.operators.neighbourhood import Neighbourhood
from cairngraph_router.cypher.run import Row, Run

Trail: TypeAlias = list[Relationship]
_Parents: TypeAlias = dict[str, list[tuple[Relationship, str]]]  # the ways back, from each node


@dataclass(frozen=True, slots=True)
class Search:
    run: Run
    row: Row
    used: Collection[str]

    async def trails(
        self, around: Neighbourhood, start: Node, most: float
    ) -> AsyncGenerator[tuple[Trail, Node]]:
        """Yield every trail of up to `most` edges, with its end. The list is then changed."""
        trail: Trail = []
        yield trail, start
        if most < 1:
            return
        used, pacer = set(self.used), self.run.pacer
        choices = [iter(await around.ways_from(start.id, self.row, 0))]
        while choices:
            if pacer.is_due():
                await pacer.pause()
            for edge, far in choices[-1]:
                if edge.id in used:
                    continue
                trail.append(edge)
                yield trail, far
                if len(trail) < most:
                    used.add(edge.id)
                    choices.append(iter(await around.ways_from(far.id, self.row, len(trail))))
                    break
                trail.pop()
            else:
                choices.pop()
                if trail:
                    used.remove(trail.pop().id)

    async def ends(
        self, around: Neighbourhood, start: Node, least: int, most: float, *, both_ways: bool
    ) -> AsyncGenerator[Node]:
        """Yield once, nearest first, each node at which a trail ends. `least` is 0 or 1."""
        # For each node, its distance and the first edge of the way by which it was reached.
        seen, frontier = {start.id: (0, "")}, [start.id]
        hops, owes_start = 0, bool(least)
        if not least:
            yield start
        while frontier and hops < most:
            around.expect(frontier)
            level, frontier, hops = frontier, [], hops + 1
            for node_id in level:
                branch = seen[node_id][1]
                for edge, far in await around.ways_from(node_id, self.row):
                    if edge.id in self.used or edge.id == branch:
                        continue
                    if far.id not in seen:
                        seen[far.id] = hops, branch or edge.id
                        frontier.append(far.id)
                        yield far
                    elif owes_start and (both_ways or far.id == start.id):
                        # Where two branches meet, they make a cycle through the start.
                        far_hops, far_branch = seen[far.id]
                        if far_branch != (branch or edge.id) and hops + far_hops <= most:
                            owes_start = False
                            yield start
                if self.run.pacer.is_due():
                    await self.run.pacer.pause()

    async def shortest(
        self, ahead: Neighbourhood, behind: Neighbourhood, start_id: str, end_id: str, most: float
    ) -> Iterator[Trail]:
        """Search breadth first from both ends, and return all the shortest paths."""
        parents: tuple[_Parents, _Parents] = {start_id: []}, {end_id: []}
        frontiers = [[start_id], [end_id]]
        meetings, length = [start_id] if start_id == end_id else [], 0
        while not meetings and all(frontiers) and length < most:
            side = len(frontiers[1]) < len(frontiers[0])
            level = await self._widen((ahead, behind)[side], frontiers[side], parents[side])
            parents[side].update(level)
            frontiers[side] = list(level)
            meetings = [node_id for node_id in level if node_id in parents[not side]]
            length += 1
        return (
            first[::-1] + second
            for node_id in meetings
            for first in _ways_back(parents[0], node_id)
            for second in _ways_back(parents[1], node_id)
        )

    async def _widen(self, around: Neighbourhood, frontier: list[str], seen: _Parents) -> _Parents:
        level: _Parents = {}
        around.expect(frontier)
        for node_id in frontier:
            for edge, far in await around.ways_from(node_id, self.row):
                if far.id not in seen and edge.id not in self.used:
                    level.setdefault(far.id, []).append((edge, node_id))
            if self.run.pacer.is_due():
                await self.run.pacer.pause()
        return level


def _ways_back(parents: _Parents, node_id: str) -> Iterator[Trail]:
    trail: Trail = []
    choices = [iter(parents[node_id])]
    if not parents[node_id]:
        yield trail
    while choices:
        if (choice := next(choices[-1], None)) is None:
            choices.pop()
            del trail[-1:]
        elif earlier := parents[choice[1]]:
            trail.append(choice[0])
            choices.append(iter(earlier))
        else:
            yield [*trail, choice[0]]
