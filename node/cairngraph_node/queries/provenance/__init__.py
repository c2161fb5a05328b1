"""Answers about the past of a view's shards. The router decides what its caller may see of them."""

from cairngraph_node.queries.provenance.questions import answer, finish_erasures

__all__ = ["answer", "finish_erasures"]
