"""CairnGraph."""
