"""One server without keys for the whole package, and clients of it."""

import pytest

from cairngraph import GraphEngine
from cairngraph_ops.local.launch import launch_server
from harness.web import client

FRIEND = "https://app.example"


@pytest.fixture(scope="package")
def keyless(tmp_path_factory):
    env = {"CAIRNGRAPH_HTTP_ORIGINS": f"{FRIEND}, http://graph.example:8100", "HF_HUB_OFFLINE": "1"}
    with launch_server(tmp_path_factory.mktemp("keyless"), shards=4, env=env) as server:
        yield server
        output = server.output()
    assert "ERROR" not in output and "Traceback" not in output, output


@pytest.fixture
def web(keyless, tenant):
    with client(keyless, tenant) as web:
        yield web


@pytest.fixture
def graph(keyless, tenant):
    with GraphEngine(keyless.target, tenant=tenant) as engine:
        yield engine
