"""The front's metrics. Their `operation` is the name of a tool, or "other"."""

from typing import Final

from cairngraph_core.telemetry.metrics import Meters

METERS: Final = Meters("cairngraph_mcp_call", "Calls of MCP tools")
