"""A cluster of real processes on loopback, and the faults that can be done to it.

Each process is `launcher`: the production node or router, given a disk, a network and a clock that
obey orders from standard input. It exits when that closes, so none outlives its parent, however the
parent ends. `rig` is the parent's side, and `trial` is one run of `cairngraph chaos`.

A seed fixes the sequence of faults and each client's draws. It cannot fix how real processes
interleave: for a run that repeats exactly, see `simulation`.
"""
