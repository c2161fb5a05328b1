"""Real servers for the tests. `server` and `cluster` are `launch.Launched` objects."""

import os
import shutil
import uuid
from pathlib import Path

import pytest

import cairngraph
from cairngraph_ops.local.launch import launch_cluster, launch_server

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402

_REPOSITORY = Path(__file__).resolve().parent.parent
_TEST_DATA = _REPOSITORY / os.environ.get("CAIRNGRAPH_TEST_DATA", "../shared/data")

# A developer's own settings, such as CAIRNGRAPH_AT, must not steer a test to their data.
for _name in [name for name in os.environ if name.startswith(("CAIRNGRAPH_", "OTEL_"))]:
    if not _name.startswith("CAIRNGRAPH_TEST_"):
        del os.environ[_name]
os.environ["CAIRNGRAPH_LOG_UNREDACTED"] = "1"  # a failed test should show all that it can


def _running(launch, data):
    with launch(data, shards=4) as launched:
        yield launched
        print(launched.output())  # pytest shows it if a test failed
    shutil.rmtree(data)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """`cairngraph serve --shards 4`, shared by the tests of a module."""
    yield from _running(launch_server, tmp_path_factory.mktemp("server"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """`cairngraph cluster up` with 3 nodes and 4 shards, shared by the tests of a module."""
    harness.require_raft()
    yield from _running(launch_cluster, tmp_path_factory.mktemp("cluster"))


@pytest.fixture(scope="module", params=["server", "cluster"])
def deployment(request):
    """`server`, then `cluster`: every feature must behave the same on both."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def tenant():
    """The name of a tenant that no other test uses."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def engine(deployment, tenant):
    """A GraphEngine on an empty graph, once on `server` and once on `cluster`."""
    logged = len(deployment.output())
    with cairngraph.GraphEngine(deployment.target, tenant=tenant) as engine:
        yield engine
    print(deployment.output()[logged:], end="")


@pytest.fixture(scope="session")
def eventually():
    """See `harness.eventually`, which can also be imported."""
    return harness.eventually


@pytest.fixture(scope="session")
def test_data():
    """The folder of public data sets, which are not part of the repository."""
    if not _TEST_DATA.is_dir():
        harness.missing(f"No outside test data in {_TEST_DATA}: set CAIRNGRAPH_TEST_DATA")
    return _TEST_DATA.resolve()
