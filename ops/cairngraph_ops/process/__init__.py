"""The life of one server process, around the servers that `wiring` starts.

`foreground` runs `serve`, `node` and `router`; `embedded` runs the server behind
`GraphEngine("./data")`. Every acknowledged write is already in the synced log, so exiting without
a shutdown loses nothing, and this package does so wherever waiting could hang or do harm.
"""
