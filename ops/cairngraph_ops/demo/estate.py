"""The demo's data: the services of a made-up shop, their alerts, and the runbooks for those."""

import re
import zlib
from typing import Final, NamedTuple

_DIMENSION: Final = 1021  # a prime, so that few words share a place


class Service(NamedTuple):
    name: str
    tier: int  # 1 is what customers notice first
    depends_on: tuple[str, ...] = ()


class Runbook(NamedTuple):
    name: str
    covers: str
    text: str


class Alert(NamedTuple):
    name: str
    service: str
    text: str


SERVICES: Final = (
    Service("storefront", 1, ("checkout", "catalogue")),
    Service("checkout", 1, ("payments", "stock")),
    Service("payments", 1, ("orders-db",)),
    Service("catalogue", 2, ("search-index",)),
    Service("stock", 2, ("stock-db",)),
    Service("invoicing", 3, ("orders-db", "mail-queue")),
    Service("orders-db", 1),
    Service("stock-db", 2),
    Service("search-index", 2),
    Service("mail-queue", 3),
)

RUNBOOKS: Final = (
    Runbook("drain-pool", "orders-db", "Connection pool exhausted: close idle connections"),
    Runbook("promote-replica", "orders-db", "Primary refuses queries: promote the replica"),
    Runbook("free-disk", "stock-db", "Disk almost full: archive old partitions"),
    Runbook("rebuild-index", "search-index", "Stale search results: rebuild the index"),
    Runbook("renew-certificate", "storefront", "Certificate expired: renew and reload"),
    Runbook("replay-mail", "mail-queue", "Mail piles up: replay the dead letters"),
)

ALERTS: Final = (
    Alert("alert-1", "payments", "the primary refuses queries"),
    Alert("alert-2", "stock", "disk is almost full"),
    Alert("alert-3", "catalogue", "search results are stale"),
)

ASSESSORS: Final = ("data", "uptime", "security")
_RISKS: Final = {"promote-replica": (0.8, 0.2, 0.3), "free-disk": (0.9, 0.6, 0.7)}


def risk_of(runbook: str, assessor: str) -> float:
    """Look up a risk. It stands in for a model's judgement."""
    return _RISKS.get(runbook, (0.1, 0.3, 0.1))[ASSESSORS.index(assessor)]


def embed(text: str) -> list[float]:
    """Count hashed words. It stands in for an embedding model, so that nothing is downloaded."""
    vector = [0.0] * _DIMENSION
    for word in re.findall(r"[a-z]+", text.lower()):
        vector[zlib.crc32(word.encode()) % _DIMENSION] += 1
    return vector
