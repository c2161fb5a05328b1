"""A server whose models are a scripted endpoint, and which cannot download any."""

import secrets

import pytest

from cairngraph import GraphEngine
from cairngraph_ops.local.launch import launch_server

from .endpoint import DIMENSIONS, KEY, Endpoint

ADMIN_KEY = secrets.token_hex(32)


@pytest.fixture(scope="package")
def running_endpoint():
    with Endpoint() as endpoint:
        yield endpoint
        endpoint.shutdown()


@pytest.fixture
def endpoint(running_endpoint):
    yield running_endpoint
    running_endpoint.reset()


@pytest.fixture(scope="package")
def variables(running_endpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    table = f'base_url = "{running_endpoint.url}/v1"\napi_key_env = "EMBEDDING_KEY"\n'
    (folder / "models.toml").write_text(
        '[defaults]\nembedding = "words"\n[embedding.absent]\nfolder = "absent"\n'
        + "".join(f"[embedding.{name}]\n{table}" for name in DIMENSIONS)
        + f'[embedding.prefixed]\n{table}model = "words"\n'
        + 'query_prefix = "query: "\ndocument_prefix = "passage: "\n'
    )
    return {
        "CAIRNGRAPH_MODELS": str(folder / "models.toml"),
        "EMBEDDING_KEY": KEY,
        "HF_HOME": str(folder / "cache"),
        "HF_HUB_CACHE": str(folder / "cache"),
        "HF_ENDPOINT": running_endpoint.url,
    }


@pytest.fixture(scope="package")
def server(variables, tmp_path_factory):
    env = variables | {"CAIRNGRAPH_ADMIN_KEY": ADMIN_KEY}
    with launch_server(tmp_path_factory.mktemp("server"), shards=4, env=env) as launched:
        yield launched
        output = launched.output()
    assert KEY not in output and "background work failed" not in output, output


@pytest.fixture
def engine(server, endpoint, tenant):
    logged = len(server.output())
    with GraphEngine(server.target, tenant=tenant, api_key=ADMIN_KEY) as engine:
        yield engine
    print(server.output()[logged:], end="")


@pytest.fixture
def at(server, tenant):
    """The flags that aim a command at the test's tenant."""
    return ["--at", server.target, "--tenant", tenant, "--api-key", ADMIN_KEY]
