"""The chart, the image's recipe, and restarts as an orchestrator makes them."""
