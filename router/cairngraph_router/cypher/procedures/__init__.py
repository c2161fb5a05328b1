"""What CALL can call. Each module registers its own procedures. None of them writes."""

from cairngraph_router.cypher.procedures import analytics, catalogue, search  # noqa: F401
from cairngraph_router.cypher.procedures.registry import Field, lookup

__all__ = ["Field", "lookup"]
