import pytest

from cairngraph import GraphEngine


@pytest.fixture
def graph(server, tenant):
    """An empty graph on `server` alone, for what happens in the router."""
    logged = len(server.output())
    with GraphEngine(server.target, tenant=tenant) as engine:
        yield engine
    assert "Traceback" not in server.output()[logged:]
