"""The public API, one function to an RPC, with no knowledge of how a call arrived.

A function checks its input before anything is sent to a server. `table` finds the functions by the
names of the RPCs, and runs them under their deadlines.
"""
