"""Graph algorithms, and attention."""
