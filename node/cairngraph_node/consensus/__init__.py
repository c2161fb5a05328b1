"""Replicates commands, whatever they mean.

raft-rs makes every decision of consensus. This package does what it asks for, in the order that
safety needs: nothing is voted for, acknowledged or applied before the log has synced it.

A replica's id is never used twice. It holds the id of its server, so messages need no map.
"""
