"""Reads at a timestamp, over several local shards at once.

Once its `View` is open a query looks at no lock. Commits go on being applied while it pauses, but
only at later timestamps, so what it sees never changes. A long query pauses often, because the same
event loop sends the heartbeats.
"""
