"""The meta group: where replicas belong, and what time it is."""
