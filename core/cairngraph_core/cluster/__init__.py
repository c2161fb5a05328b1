"""Getting a call to the server that should take it.

What a `Directory` knows is only ever a hint. A server checks for itself that it leads a group or
holds a shard, so stale knowledge costs a retry and never a wrong answer.
"""
