"""The databases that are measured, one to a module.

A module says how its database is installed, started, loaded and asked, and offers it to rows as one
or more `Setup`s. A peer's Python client is imported only once the peer is known to be installed.

Each is used as its own documentation recommends: its usual client, the indexes that a query needs,
and the fastest form of the query that we found. Every write is synced before it is acknowledged.
"""
