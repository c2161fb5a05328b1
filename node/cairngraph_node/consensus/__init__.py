"""Replicates commands, whatever they mean.

raft-rs makes every decision of consensus. This package does what it asks for, in the order that
safety needs: nothing is voted for, acknowledged or applied before the log has synced it.

A replica is never repaired or moved. A new one, under a new id, is filled from a snapshot as a
learner, and then takes the old one's vote in a joint change: see `steward`.
"""
