"""Change streams, polls, consumers and the event bus."""
