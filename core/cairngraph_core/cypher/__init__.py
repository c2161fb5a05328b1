"""What Cypher's expressions mean: values, operators, functions and their errors.

Routers and servers both evaluate expressions, and must agree on every answer.
"""
