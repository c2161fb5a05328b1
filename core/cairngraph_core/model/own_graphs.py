"""Graphs that the server keeps for itself, under names that no tenant can have.

A record that is a node in one of these is transactional, replicated and backed up like any other.
"""

from typing import Final

CLUSTER_GRAPH: Final = " cluster"  # API keys, and the settings of tenants
# Nobody reads their history, and cursors move often. Part of the format: replicas must agree on it.
OWN_RETENTION_SECONDS: Final = 600


def graph_beside(tenant: str) -> str:
    """Return the graph of what is kept about a tenant: its consumers, and its agents' errors."""
    return f"{tenant} records"


def is_own(graph: str) -> bool:
    return " " in graph
