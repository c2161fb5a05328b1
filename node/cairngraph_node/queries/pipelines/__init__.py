"""Runs a pipeline (`cairngraph_core.model.pipelines`) on chunks of rows, a column at a time.

It goes depth first, so few chunks are in memory and rows keep their order. A server keeps nothing
between calls. What it has not done when its page is full, and the rows whose next node is not in
its view, go back to the router as `Work`, which any server that holds the right shard can take up.

Numbers take array operations where those give exactly what Cypher does. Everything else goes one
value at a time through the functions that the router uses.
"""
