"""Cypher: from a statement's text to its rows.

The pipeline is `parsing`, `analysis`, `planning`, `rules` and `operators`, and `statements` keeps
what it makes by text. Steps and expressions both work on batches of rows, and a node or an edge is
only an id until something reads it, so the calls to the shards grow with the batches and not with
the rows. Reads go through `graph` and writes through `writer`; `pipeline` drives the operators,
within the `budget`.

A statement that writes may be run again, to retry or to answer a repeated request. Given the same
transaction it must do the same: no order comes from a set, and chance and time come from the seed.
"""
