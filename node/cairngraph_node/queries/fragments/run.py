"""Runs one fragment on a view."""

from cairngraph.internal.v1.fragment_pb2 import FragmentResult
from cairngraph.internal.v1.node_service_pb2 import RunFragmentRequest
from cairngraph_node.queries.view import View


async def run_fragment(view: View, request: RunFragmentRequest) -> FragmentResult:
    return FragmentResult()
