"""Stubs generated from proto/cairngraph/internal/v1."""
