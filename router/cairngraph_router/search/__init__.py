"""Ranks nodes by their text, their vectors and their edges.

Every ranking is of one transaction's snapshot with its own writes laid over it, and rests only on
what its key may read: a hidden node is no hit, is on no path, and counts in no statistic. Servers
rank their own shards, and the router merges. A higher score is always better.
"""
