"""How values are spelled in files. Each module has both directions, so that they stay inverses."""
