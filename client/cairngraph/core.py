"""Another place from which to import the engines."""

from cairngraph import AsyncGraphEngine, GraphEngine

__all__ = ["AsyncGraphEngine", "GraphEngine"]
