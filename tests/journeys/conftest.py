"""One server for most of these tests. It requires keys, so that records have some to name."""

import secrets
from contextlib import ExitStack

import pytest

from cairngraph import GraphEngine
from cairngraph.journey import JourneyEngine
from cairngraph_ops.local.launch import launch_server

ADMIN_KEY = secrets.token_hex(32)


@pytest.fixture(scope="package")
def locked(tmp_path_factory):
    env = {"CAIRNGRAPH_ADMIN_KEY": ADMIN_KEY}
    with launch_server(tmp_path_factory.mktemp("journeys"), shards=4, env=env) as server:
        yield server
        output = server.output()
    assert "Traceback" not in output, output


@pytest.fixture
def graph(locked, tenant):
    with GraphEngine(locked.target, api_key=ADMIN_KEY, tenant=tenant) as engine:
        yield engine


@pytest.fixture
def je(graph):
    return JourneyEngine(graph)


@pytest.fixture
def holder(locked, graph):
    """Makes a key as `create_key` does, and returns a JourneyEngine with it, and its id."""
    with ExitStack() as engines:

        def connect(*permissions, **more):
            key = graph.create_key(*permissions, **more)
            engine = engines.enter_context(GraphEngine(locked.target, api_key=key.secret))
            return JourneyEngine(engine), key.key_id

        yield connect
