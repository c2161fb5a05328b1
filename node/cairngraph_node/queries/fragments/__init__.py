"""Runs the fragments of a query's plan."""
