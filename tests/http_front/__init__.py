"""The HTTP API: its routes, streams and OpenAPI document."""
