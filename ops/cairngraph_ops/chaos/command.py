"""The flags of `cairngraph chaos`."""


def chaos() -> None:
    """Inject faults into a cluster of its own."""
