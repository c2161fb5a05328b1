"""Indexes, and the part of a query that runs on the servers."""
