"""`query`."""


def query() -> None:
    """Run a Cypher statement."""
