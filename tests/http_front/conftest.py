"""One server without keys for the whole package, and clients of it."""

import httpx
import pytest

from cairngraph import GraphEngine
from cairngraph_ops.local.launch import launch_server

FRIEND = "https://app.example"


@pytest.fixture(scope="package")
def keyless(tmp_path_factory):
    env = {"CAIRNGRAPH_HTTP_ORIGINS": f"{FRIEND}, http://graph.example:8100"}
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


def client(server, tenant):
    url, headers = f"http://{server.http_address}", {"Cairngraph-Tenant": tenant}
    # With no TLS to verify, it need not load the system's certificates.
    return httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False, verify=False)
