"""The error of a read that needs history which retention has removed."""

from cairngraph.errors import FailedPrecondition


def beyond_horizon(timestamp: int, horizon: int) -> FailedPrecondition:
    return FailedPrecondition(
        f"this needs the history from timestamp {timestamp}, and retention has removed some of it"
        f" up to {horizon}; start from a later time"
    )
