"""What a client in another language sees, with generated stubs and no SDK."""

import struct

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_status import rpc_status

from cairngraph.v1 import error_pb2
from cairngraph.v1 import graph_service_pb2 as pb
from cairngraph.v1.graph_pb2 import PropertyColumn, VectorColumn
from cairngraph.v1.graph_service_pb2_grpc import GraphServiceStub
from cairngraph.v1.search_service_pb2 import GraphGuidedSearchRequest
from cairngraph.v1.search_service_pb2_grpc import SearchServiceStub
from cairngraph.v1.value_pb2 import Value, Vector
from harness import eventually


@pytest.fixture
def channel(deployment):
    with grpc.insecure_channel(deployment.address) as channel:
        yield channel


def test_health_and_reflection(channel):
    request = health_pb2.HealthCheckRequest(service="cairngraph.v1.GraphService")
    check = health_pb2_grpc.HealthStub(channel).Check
    eventually(lambda: check(request).status == health_pb2.HealthCheckResponse.SERVING)
    database = ProtoReflectionDescriptorDatabase(channel)
    assert {"cairngraph.v1.GraphService", "cairngraph.v1.ClusterService"} <= set(
        database.get_services()
    )
    described = database.FindFileContainingSymbol("cairngraph.v1.GraphService")
    assert "AddNode" in [method.name for method in described.service[0].method]


def test_unary_and_streaming_calls_and_typed_errors(channel, tenant):
    stub, metadata = GraphServiceStub(channel), [("cairngraph-tenant", tenant)]
    request = pb.AddNodeRequest(node_id="a", properties={"n": Value(int_value=2**63 - 1)})
    added = stub.AddNode(request, metadata=metadata).node
    parts = stub.FindNodes(pb.FindNodesRequest(), metadata=metadata)
    assert [node for part in parts for node in part.nodes] == [added]

    with pytest.raises(grpc.RpcError) as refused:
        stub.AddNode(request, metadata=metadata)
    assert refused.value.code() == grpc.StatusCode.ALREADY_EXISTS
    detail = error_pb2.ErrorDetail()
    assert rpc_status.from_call(refused.value).details[0].Unpack(detail)
    assert (detail.kind, detail.entity_id) == (error_pb2.ERROR_KIND_ALREADY_EXISTS, "a")


def test_vectors_may_be_sent_as_numbers(channel, tenant):
    stub, metadata = GraphServiceStub(channel), [("cairngraph-tenant", tenant)]
    packed = struct.pack("<2f", 1, 0)

    def add(**vector):
        embedding = Value(vector_value=Vector(**vector))
        request = pb.AddNodeRequest(node_id="east", properties={"embedding": embedding})
        return stub.AddNode(request, metadata=metadata).node.properties["embedding"].vector_value

    def search(**vectors):
        request = pb.SearchVectorsRequest(queries=VectorColumn(dimension=2, **vectors), k=1)
        parts = stub.SearchVectors(request, metadata=metadata)
        return [hit.node_id for part in parts for hit in part.hits]

    def search_around(**vector):
        request = GraphGuidedSearchRequest(seed_node_id="east", query_embedding=Vector(**vector))
        parts = SearchServiceStub(channel).GraphGuidedSearch(request, metadata=metadata)
        return [hit.score for part in parts for hit in part.hits]

    assert add(components=[1, 0]) == Vector(float32_le=packed)
    column = PropertyColumn(name="embedding", vectors=VectorColumn(dimension=2, components=[0, 1]))
    request = pb.AddNodesRequest(count=1, node_ids=["north"], properties=[column])
    stub.AddNodes(request, metadata=metadata)
    assert search(components=[0, 2, 3, 0]) == ["north", "east"]
    assert search_around(components=[3, 4]) == [pytest.approx(0.6)]

    for call in (add, search, search_around):
        with pytest.raises(grpc.RpcError, match="not both"):
            call(components=[1, 0], float32_le=packed)
    with pytest.raises(grpc.RpcError, match="whole number of vectors"):
        search(components=[1, 0, 0])
    with pytest.raises(grpc.RpcError, match="dimensions, not 0"):
        search_around()
