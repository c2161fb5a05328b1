"""The front's metrics. Their `operation` is the name of a route or a mount, or "other"."""

from typing import Final

from cairngraph_core.telemetry.metrics import Meters

METERS: Final = Meters("cairngraph_http_request", "HTTP requests")
