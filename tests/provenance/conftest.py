"""One server with four shards and an admin key, for all these tests."""

import secrets
from contextlib import ExitStack

import pytest

from cairngraph import GraphEngine
from cairngraph_ops.local.launch import launch_server

ADMIN_KEY = secrets.token_hex(32)


@pytest.fixture(scope="package")
def locked(tmp_path_factory):
    env = {"CAIRNGRAPH_ADMIN_KEY": ADMIN_KEY}
    with launch_server(tmp_path_factory.mktemp("provenance"), shards=4, env=env) as server:
        yield server
        assert "Traceback" not in server.output(), server.output()


@pytest.fixture
def connect(locked):
    with ExitStack() as engines:
        yield lambda key=ADMIN_KEY, **more: engines.enter_context(
            GraphEngine(locked.target, api_key=key, **more)
        )


@pytest.fixture
def engine(connect, tenant):
    return connect(tenant=tenant)


@pytest.fixture
def holder(engine, connect):
    """Makes a key as `create_key` does, and returns an engine with it, which knows its `key_id`."""

    def make(*permissions, **more):
        key = engine.create_key(*permissions, **more)
        held = connect(key.secret)
        held.key_id = key.key_id
        return held

    return make
