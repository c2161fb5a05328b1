"""Cypher statements."""
