"""Each tenant's graph as arrays in memory, over all the shards that this server holds.

All of it is derived from the stores and is never a second truth: it is rebuilt when a replica
opens, and changed in the same step as its store. Node ids are interned per tenant, not per shard,
so a hop across local shards is one array operation.

Edges keep their whole history here. Nodes keep only their latest version, with its timestamp, so a
reader at an earlier time knows which ones to fetch from the store.
"""
