"""`cairngraph demo`: an on-call story told with the SDK, on a graph that is deleted afterwards.

`estate` is the data, `tour` the story, and `failover` the part that needs a cluster. Every result
that is printed was read from the server.
"""
