"""Deployments that the tests of this folder share, since starting one is most of their time."""

import pytest

import harness
from cairngraph_ops.local.launch import launch_cluster, launch_server


@pytest.fixture(scope="package")
def one_shard(tmp_path_factory):
    with launch_server(tmp_path_factory.mktemp("one")) as launched:
        yield launched
        print(launched.output())


@pytest.fixture(scope="package")
def four_shards(tmp_path_factory):
    with launch_server(tmp_path_factory.mktemp("four"), shards=4) as launched:
        yield launched
        print(launched.output())


@pytest.fixture(scope="package")
def spread(tmp_path_factory):
    """A cluster with more servers than replicas, so that rows must travel between them."""
    harness.require_raft()
    with launch_cluster(tmp_path_factory.mktemp("spread"), shards=4, nodes=4) as launched:
        yield launched
        print(launched.output())
