"""`cairngraph demo`: an on-call story told with the SDK, on a graph that is deleted afterwards.

`estate` is the data, `tour` the graph's part of the story, `patterns` that of the agents, and
`failover` the part that needs a cluster. Every result that is printed was read from the server.
"""
