"""What a client in another language sees, with generated stubs and no SDK."""

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_status import rpc_status

from cairngraph.v1 import error_pb2
from cairngraph.v1 import graph_service_pb2 as pb
from cairngraph.v1.graph_service_pb2_grpc import GraphServiceStub
from cairngraph.v1.value_pb2 import Value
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
