"""Optimistic transactions: read a snapshot, buffer the writes, and let the shards validate.

Every write passes through `Transaction`, whatever front it came by. A write outside a transaction
is a transaction of one statement, which the `Committer` runs again after a conflict. Such a
statement reads nothing that it can leave for the shards to check: adding a node or an edge is a
single round trip, which new nodes share: see `convoys`.
"""
