"""A server: replicas of Raft groups, on one log. `cairngraph node` runs one.

From the bottom up: `storage` is the disk; `consensus` replicates commands without knowing what they
mean; `meta` and `shard` are the two kinds of group; `graph` is what shards keep in memory, and
`queries` read it. `server` puts them together, and `service` answers calls.

Everything runs on one event loop. Between two awaits nothing changes, and the code relies on that.
"""
