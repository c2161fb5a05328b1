"""Servers that require keys, and engines that hold them."""

import secrets
from contextlib import ExitStack

import pytest

from cairngraph import GraphEngine
from cairngraph_ops.local.launch import launch_server


@pytest.fixture(scope="package")
def admin_key():
    return secrets.token_hex(32)


@pytest.fixture(scope="package")
def locked(tmp_path_factory, admin_key):
    """`cairngraph serve --shards 4` with an admin key."""
    env = {"CAIRNGRAPH_ADMIN_KEY": admin_key}
    with launch_server(tmp_path_factory.mktemp("locked"), shards=4, env=env) as server:
        yield server
        output = server.output()
    assert admin_key not in output and "cgk_" not in output and "Traceback" not in output, output


@pytest.fixture
def connect(locked):
    with ExitStack() as engines:
        yield lambda key, **more: engines.enter_context(
            GraphEngine(locked.target, api_key=key, **more)
        )


@pytest.fixture
def admin(connect, admin_key, tenant):
    """The admin key, in the test's tenant."""
    return connect(admin_key, tenant=tenant)


@pytest.fixture
def holder(admin, connect):
    """Makes a key of the test's tenant, as `create_key` does, and returns an engine with it."""
    return lambda *permissions, **more: connect(admin.create_key(*permissions, **more).secret)
