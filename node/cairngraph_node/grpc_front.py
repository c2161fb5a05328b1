"""Serves a `NodeService` over gRPC."""

from collections.abc import AsyncIterator

import grpc

from cairngraph.internal.v1 import node_service_pb2 as pb
from cairngraph_core.rpc.server import Handlers, Multiplexer
from cairngraph_core.rpc.tls import refuse_outsider
from cairngraph_node.service import NodeService


def grpc_services(service: NodeService) -> dict[str, Handlers]:
    async def exchange(
        frames: AsyncIterator[pb.ExchangeRequest],
        context: "grpc.aio.ServicerContext[pb.ExchangeRequest, bytes]",
    ) -> None:
        await refuse_outsider(context)
        stream = Multiplexer()

        async def answer(call: pb.Call) -> None:
            stream.outbox.put(pb.ExchangeResponse(replies=[await service.answer(call)]))

        def receive(frame: pb.ExchangeRequest) -> None:
            for message in frame.messages:
                service.link.send(message)
            for call in frame.calls:
                stream.start(call.id, answer(call))
            for call_id in frame.cancelled:
                stream.cancel(call_id)
            if not frame.messages and not frame.calls and not frame.cancelled:
                stream.outbox.put(pb.ExchangeResponse())

        await stream.serve(frames, context, receive)

    handler: grpc.RpcMethodHandler[pb.ExchangeRequest, bytes]
    handler = grpc.stream_stream_rpc_method_handler(exchange, pb.ExchangeRequest.FromString)
    return {pb.DESCRIPTOR.services_by_name["NodeService"].full_name: {"Exchange": handler}}
