"""Sends reads to the fewest servers that hold the data, and merges what they answer."""
