"""Faults, and checks of what survives them."""
