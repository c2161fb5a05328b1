"""Servers as child processes on this machine.

`supervisor` is `cluster up`. `launch` starts that, or `serve`, for a demo, a benchmark or a test.
No child outlives its parent: each exits when the pipe on its standard input closes.
"""
