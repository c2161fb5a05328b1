"""The operations of `JourneyEngine` and its twin, written once, as in `cairngraph._calls`."""
