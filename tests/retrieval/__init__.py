"""Documents, embeddings and the search that spreads along edges."""
