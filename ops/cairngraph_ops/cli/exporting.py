"""`export`."""


def export() -> None:
    """Write the graph to files."""
