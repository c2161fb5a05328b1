"""One server for the package. It requires keys, its models are scripted, and it exports spans."""

import secrets

import pytest

from cairngraph import GraphEngine
from cairngraph_ops.local.launch import launch_server
from harness.agents import agent_of
from harness.models import ModelServer
from telemetry.collector import Collector

ADMIN_KEY = secrets.token_hex(32)


@pytest.fixture(scope="package")
def model():
    with ModelServer() as model:
        yield model


@pytest.fixture(scope="package")
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture(scope="package")
def environment(model, collector, tmp_path_factory):
    models = tmp_path_factory.mktemp("models") / "models.toml"
    models.write_text(
        f"""
        defaults = {{embedding = "words", chat = "small"}}
        embedding.words = {{base_url = "{model.base_url()}"}}
        chat.small = {{model = "ollama:llama3.2", base_url = "{model.base_url()}"}}
        """
    )
    return {
        "CAIRNGRAPH_ADMIN_KEY": ADMIN_KEY,
        "CAIRNGRAPH_MODELS": str(models),
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.http_endpoint,
        "OTEL_BSP_SCHEDULE_DELAY": "100",
        "OTEL_TRACES_SAMPLER": "parentbased_always_off",
    }


@pytest.fixture(scope="package")
def server(environment, tmp_path_factory):
    with launch_server(tmp_path_factory.mktemp("server"), shards=4, env=environment) as launched:
        yield launched
        output = launched.output()
    assert "Traceback" not in output and "cgk_" not in output, output


@pytest.fixture
def engine(server, tenant):
    with GraphEngine(server.target, tenant=tenant, api_key=ADMIN_KEY) as engine:
        yield engine


@pytest.fixture
def agent(server, tenant):
    with agent_of(server, ADMIN_KEY, tenant) as agent:
        yield agent
