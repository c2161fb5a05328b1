"""Stubs of the public gRPC API, generated from proto/cairngraph/v1."""
