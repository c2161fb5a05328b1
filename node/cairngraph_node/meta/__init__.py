"""The meta group: where replicas belong, and what time it is.

It is a Raft group like a shard, and holds nobody's data. `placement` says where replicas should be,
and each group's leader works toward that. `oracle` gives out timestamps from a window that is
reserved in the log, so they never go back, whichever server leads and whatever its clock says.
"""
