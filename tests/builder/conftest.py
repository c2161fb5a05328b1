"""A server whose embedding model is the scripted one, which also plays every agent."""

import pytest

from cairngraph import GraphEngine
from cairngraph.builder import Builder, Sandbox, SandboxUnavailable
from cairngraph_ops.local.launch import launch_cluster, launch_server
from harness import missing, require_raft
from harness.models import ModelServer

from .cast import BACKEND, Cast, add_agent


@pytest.fixture(scope="package")
def model_server():
    with ModelServer() as model:
        yield model


@pytest.fixture
def model(model_server):
    model_server.respond = Cast()
    yield model_server
    model_server.reset()


@pytest.fixture
def cast(model):
    return model.respond


@pytest.fixture(scope="package")
def environment(model_server, tmp_path_factory):
    models = tmp_path_factory.mktemp("models") / "models.toml"
    url = model_server.base_url()
    models.write_text(f'defaults.embedding = "words"\nembedding.words.base_url = "{url}"')
    return {"CAIRNGRAPH_MODELS": str(models)}


@pytest.fixture(scope="package")
def server(environment, tmp_path_factory):
    with launch_server(tmp_path_factory.mktemp("server"), shards=4, env=environment) as launched:
        yield launched
        assert "Traceback" not in launched.output(), launched.output()


@pytest.fixture(scope="package")
def cluster(environment, tmp_path_factory):
    require_raft()
    with launch_cluster(tmp_path_factory.mktemp("cluster"), shards=4, env=environment) as launched:
        yield launched


@pytest.fixture
def deployment(request):
    return request.getfixturevalue(getattr(request, "param", "server"))


@pytest.fixture
def engine(deployment, tenant):
    with GraphEngine(deployment.target, tenant=tenant) as engine:
        yield engine


@pytest.fixture
def builder(engine):
    return Builder(engine)


@pytest.fixture
def small_team(engine):
    """Two agents in place of twelve."""
    add_agent(engine, BACKEND, "implementation", delivers=["*.py"])
    add_agent(engine, "UnittestAgent", "testing")


@pytest.fixture(scope="session")
def sandbox():
    try:
        for program in ("python3", "node"):
            Sandbox().run([program, "--version"], {})
    except SandboxUnavailable as error:
        missing(str(error))
    return Sandbox()
