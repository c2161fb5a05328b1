"""The data model below the API: where an entity lives, how it is stored, and what matches it.

Slots and records are part of the format on disk. Filters must mean the same to a router, which
applies them to a transaction's own writes, and to a shard, which scans and validates with them.
"""
