"""History, agents, retention and purge."""
