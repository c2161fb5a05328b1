"""A router: the public API, on top of the servers. `cairngraph router` runs one.

`grpc_front` is a thin front on `operations`, which check input and say what each call does to a
`transactions.Transaction`. That reads through `routing`, and buffers its writes until it commits.
`http_front`, `mcp_front` and the `console` reach the same operations through the SDK, by way of
`in_process`. `access` says what a key may do. Each other package is one feature, such as `cypher`.

A router keeps nothing that matters. If it dies, its open transactions are lost with nothing
written, and a commit that it had sent is finished by the shards.
"""
