"""Servers whose embedding and chat models are one scripted server."""

import secrets

import pytest

import harness
from cairngraph import GraphEngine
from cairngraph_ops.local.launch import launch_cluster, launch_server
from harness.models import ModelServer

ADMIN_KEY = secrets.token_hex(32)


@pytest.fixture(scope="package")
def model_server():
    with ModelServer() as model:
        yield model


@pytest.fixture
def model(model_server):
    yield model_server
    model_server.reset()


@pytest.fixture(scope="package")
def environment(model_server, tmp_path_factory):
    url = model_server.base_url()
    models = tmp_path_factory.mktemp("models") / "models.toml"
    models.write_text(
        f"""
        defaults = {{embedding = "words", chat = "large"}}
        embedding.words = {{base_url = "{url}"}}
        embedding.as-many = {{base_url = "{url}"}}
        embedding.fewer = {{base_url = "{url}", dimensions = 64}}
        chat.large = {{model = "openai:gpt-4o", base_url = "{url}", api_key_env = "TEAM_KEY"}}
        chat.small = {{model = "ollama:llama3.2", base_url = "{url}", timeout_seconds = 1}}
        chat.keyless = {{model = "openai:gpt-4o", base_url = "{url}", api_key_env = "NOT_SET"}}
        """
    )
    return {
        "CAIRNGRAPH_MODELS": str(models),
        "CAIRNGRAPH_ADMIN_KEY": ADMIN_KEY,
        "TEAM_KEY": "the-operators-key",
    }


@pytest.fixture(scope="package")
def server(environment, tmp_path_factory):
    with launch_server(tmp_path_factory.mktemp("server"), shards=4, env=environment) as launched:
        yield launched
        assert "Traceback" not in launched.output(), launched.output()


@pytest.fixture(scope="package")
def cluster(environment, tmp_path_factory):
    harness.require_raft()
    with launch_cluster(tmp_path_factory.mktemp("cluster"), shards=4, env=environment) as launched:
        yield launched


@pytest.fixture
def deployment(server):
    return server


@pytest.fixture
def connection(deployment, tenant):
    """The arguments of an engine."""
    return {"target": deployment.target, "tenant": tenant, "api_key": ADMIN_KEY}


@pytest.fixture
def engine(connection):
    with GraphEngine(**connection) as engine:
        yield engine
