"""Edges across shards, added while their endpoints are deleted. Both ends must always agree."""

import itertools
from collections.abc import Iterator
from random import Random
from typing import Final, Literal

from cairngraph.errors import NotFound
from cairngraph_ops.chaos.client import Client, Graph
from cairngraph_ops.chaos.history import Anomaly, History, Stopwatch
from cairngraph_ops.chaos.workloads.surveys import Add, Change, Link, Remove, Survey, check_surveys

_PLACES_MAX: Final = 6


class Edges:
    name: Final = "edges"

    def __init__(self, stopwatch: Stopwatch) -> None:
        self.history = History[Change | Survey](stopwatch)
        self._numbers = itertools.count()
        # What may exist. No name is used twice, so whatever has been removed is gone for good.
        self._places: dict[str, None] = {}
        self._links: dict[Link, str] = {}  # with their ids

    async def step(self, client: Client, random: Random) -> None:
        choice = random.random()
        if len(self._places) < _PLACES_MAX:
            await self._add_place(client)
        elif choice < 0.12 or len(self._places) > 2 * _PLACES_MAX:
            await self._remove_place(client, random.choice(list(self._places)))
        elif choice < 0.25:
            await self._survey(client)
        elif choice < 0.4 and self._links:
            await self._remove_link(client, random.choice(list(self._links)))
        else:
            source, target = random.choices(list(self._places), k=2)
            link = Link(f"link-{next(self._numbers)}", source, target)
            await self._add_link(client, link, link.name if random.random() < 0.5 else None)

    async def conclude(self, client: Client) -> bool:
        return await self._survey(client)

    async def _add_place(self, client: Client) -> None:
        name = f"place-{next(self._numbers)}"
        with self.history.record(Add(name)) as operation:
            await client.add_node(name, ["Place"], {})
        if not operation.failed:
            self._places[name] = None

    async def _remove_place(self, client: Client, name: str) -> None:
        with self.history.record(Remove(name), NotFound):
            try:
                await client.delete_node(name, True)
            except NotFound:
                self._forget(name)
                raise
            self._forget(name)

    def _forget(self, place: str) -> None:
        self._places.pop(place, None)
        self._links = {
            link: edge_id
            for link, edge_id in self._links.items()
            if link.source in self._places and link.target in self._places
        }

    async def _add_link(self, client: Client, link: Link, edge_id: str | None) -> None:
        with self.history.record(Add(link.name, (link.source, link.target)), NotFound):
            properties = {"name": link.name}
            edge = await client.add_edge(link.source, link.target, "LINK", properties, edge_id)
            self._links[link] = edge.edge_id

    async def _remove_link(self, client: Client, link: Link) -> None:
        with self.history.record(Remove(link.name), NotFound):
            await client.delete_edge(self._links.pop(link))

    async def _survey(self, client: Client) -> bool:
        survey = Survey()
        with self.history.record(survey) as operation:
            async with client.transaction() as transaction:
                found = await transaction.query(filters={"node_type": "Place"})
                survey.places = [node.node_id for node in found.nodes]
                survey.count = await transaction.count_edges("LINK")
                for place in survey.places:
                    survey.outgoing += await _links_at(transaction, place, "outbound")
                    survey.incoming += await _links_at(transaction, place, "inbound")
        return operation.ok

    def check(self) -> Iterator[Anomaly]:
        return check_surveys(self.history.operations)


async def _links_at(
    graph: Graph, place: str, direction: Literal["outbound", "inbound"]
) -> list[Link]:
    reached = await graph.traverse(place, "LINK", direction)
    return [Link(edge.properties["name"], edge.source_id, edge.target_id) for edge in reached.edges]
