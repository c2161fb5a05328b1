"""Journeys on real servers: transitions, gates, steps and the audit trail."""
