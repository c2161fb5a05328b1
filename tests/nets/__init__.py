"""Definitions of journeys, and the nets that they make. No test here starts a server."""
