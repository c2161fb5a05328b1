"""A subgraph as arrays, put together from the pages of one server or of several."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cairngraph.errors import FailedPrecondition, NotFound
from cairngraph.internal.v1.topology_pb2 import TopologyPage
from cairngraph.v1.graph_pb2 import DIRECTION_BOTH, DIRECTION_INBOUND
from cairngraph_core.model.topology import FOLLOWER, LINKABLE

Numbers: TypeAlias = NDArray[np.integer[Any]]
Reals: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True)
class Graph:
    """A node's number is its place in `ids`. There may be parallel edges and loops."""

    ids: list[str]
    followers: Mask
    sources: Numbers
    targets: Numbers
    weights: Reals
    weight_property: str

    @property
    def size(self) -> int:
        return len(self.ids)

    def number_of(self, node_id: str, field: str) -> int:
        if node_id not in self._numbers:
            message = f"{field} names node {node_id[:200]!r}, which is not in the subgraph"
            raise NotFound(message, field=field, entity_id=node_id)
        return self._numbers[node_id]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return dict(zip(self.ids, range(self.size), strict=True))

    def matrix(self) -> sparse.coo_array:
        """Return the weights by source and target. Parallel edges add up."""
        return sparse.coo_array((self.weights, (self.sources, self.targets)), (self.size,) * 2)

    def with_edges(self, kept: Mask | Numbers) -> "Graph":
        return replace(
            self, sources=self.sources[kept], targets=self.targets[kept], weights=self.weights[kept]
        )

    def with_nodes(self, kept: Mask) -> "Graph":
        if kept.all():
            return self
        graph = self.with_edges(kept[self.sources] & kept[self.targets])
        return graph._renumbered(np.flatnonzero(kept))

    def directed(self, direction: int) -> "Graph":
        """Return the graph whose edges lead the ways in which `direction` follows these."""
        if direction == DIRECTION_INBOUND:
            return replace(self, sources=self.targets, targets=self.sources)
        if direction != DIRECTION_BOTH:
            return self
        back = self.with_edges(self.sources != self.targets)
        return replace(
            self,
            sources=np.concatenate([self.sources, back.targets]),
            targets=np.concatenate([self.targets, back.sources]),
            weights=np.concatenate([self.weights, back.weights]),
        )

    def undirected(self) -> "Graph":
        """Return the graph with each edge leading from its lower end to its higher."""
        ends = self.sources, self.targets
        return replace(self, sources=np.minimum(*ends), targets=np.maximum(*ends))

    def in_order(self) -> "Graph":
        """Return the graph with its nodes in order of id."""
        return self._renumbered(np.array(sorted(range(self.size), key=self.ids.__getitem__), int))

    def simple(self, merge: np.ufunc) -> "Graph":
        """Return the graph with its edges in order, and `merge` making one of parallel ones."""
        pairs = self.sources.astype(np.int64) << 32 | self.targets
        if self.weight_property:  # a sum depends on the order of its terms
            order = np.lexsort((self.weights, pairs))
            pairs, weights = pairs[order], self.weights[order]
        else:
            pairs, weights = np.sort(pairs), self.weights
        firsts = np.flatnonzero(np.diff(pairs, prepend=-1))
        sources, targets = (pairs[firsts] >> 32).astype(np.int32), pairs[firsts].astype(np.int32)
        weights = merge.reduceat(weights, firsts)
        return replace(self, sources=sources, targets=targets, weights=weights)

    def scaled(self) -> "Graph":
        """Return the graph with no weight above 1, so that none of their sums overflows."""
        if not self.weight_property or not self.weights.any():
            return self
        return replace(self, weights=np.ldexp(self.weights, -np.frexp(self.weights.max())[1]))

    def digest(self) -> bytes:
        digest = sha256(f"{self.size} {len(self.sources)}".encode())
        for array in (self.sources, self.targets, self.weights):
            digest.update(np.ascontiguousarray(array).data)
        return digest.digest()

    def require_weights(self, allowed: Mask, rule: str) -> None:
        if not allowed.all():
            bad = self.with_edges(~allowed)
            ends = zip(bad.sources.tolist(), bad.targets.tolist(), strict=True)
            source, target = min((self.ids[one], self.ids[other]) for one, other in ends)
            raise FailedPrecondition(
                f"the property {self.weight_property!r} of an edge from {source!r} to {target!r}"
                f" cannot be a weight, which {rule}",
                field="weight_property",
                entity_id=source,
            )

    def _renumbered(self, order: Numbers) -> "Graph":
        numbers = np.zeros(self.size, np.int32)
        numbers[order] = np.arange(len(order))
        return replace(
            self,
            ids=list(map(self.ids.__getitem__, order.tolist())),
            followers=self.followers[order],
            sources=numbers.take(self.sources),
            targets=numbers.take(self.targets),
        )


@dataclass(frozen=True)
class _Share:
    """What one server sent, with each end as a place in `ids`."""

    ids: list[str]
    roles: NDArray[np.uint8]
    sources: Numbers
    targets: Numbers
    weights: Reals

    @classmethod
    def of(cls, pages: list[TopologyPage], *, weighted: bool) -> "_Share":
        numbers = _joined((page.numbers for page in pages), "<i4")
        ends = _joined((page.ends for page in pages), "<i4")
        sources, targets = ends[0::2].copy(), ends[1::2].copy()
        if len(numbers) and numbers[-1] >= len(numbers):  # they ascend, and here they have gaps
            places = np.zeros(numbers[-1] + 1, np.int32)
            places[numbers] = np.arange(len(numbers))
            sources, targets = places.take(sources), places.take(targets)
        return cls(
            b"".join(page.ids for page in pages).decode().split("\0")[:-1],
            _joined((page.roles for page in pages), "u1"),
            sources,
            targets,
            _joined((page.weights for page in pages), "<f8") if weighted else np.ones(len(sources)),
        )


def assemble(pages: list[TopologyPage], weight_property: str) -> Graph:
    by_origin: dict[bytes, list[TopologyPage]] = {}
    for page in pages:
        by_origin.setdefault(page.origin, []).append(page)
    pages.clear()
    shares = [_Share.of(own, weighted=bool(weight_property)) for own in by_origin.values()]
    whole = shares[0] if len(shares) == 1 else _join(shares)
    followers = (whole.roles & FOLLOWER) != 0
    graph = Graph(
        whole.ids, followers, whole.sources, whole.targets, whole.weights, weight_property
    )
    if weight_property:
        allowed = np.isfinite(graph.weights) & (graph.weights >= 0)
        graph.require_weights(allowed, "is a finite number and not negative")
    return graph


def _join(shares: list[_Share]) -> _Share:
    """Only a node's own server knows its role, and so whether the edges that lead to it count."""
    ids = [node_id for share in shares for node_id in compress(share.ids, share.roles)]
    roles = np.concatenate([share.roles[share.roles != 0] for share in shares])
    linkable = dict(compress(zip(ids, range(len(ids)), strict=True), roles & LINKABLE))
    columns = []
    for share in shares:
        numbers = np.array([linkable.get(node_id, -1) for node_id in share.ids], np.int32)
        kept = numbers.take(share.targets) >= 0
        sources, targets = numbers.take(share.sources[kept]), numbers.take(share.targets[kept])
        columns.append((sources, targets, share.weights[kept]))
    return _Share(ids, roles, *map(np.concatenate, zip(*columns, strict=True)))


def _joined(pieces: Iterable[bytes], dtype: str) -> NDArray[Any]:
    return np.frombuffer(b"".join(pieces), dtype)
