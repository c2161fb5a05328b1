import pytest

from cairngraph import GraphEngine


@pytest.fixture
def engine(server, tenant):
    """On `serve` alone. What a cluster adds is in test_failover.py."""
    with GraphEngine(server.target, tenant=tenant) as engine:
        yield engine
