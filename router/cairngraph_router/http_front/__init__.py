"""The HTTP front: JSON routes, server-sent events and a WebSocket, on the SDK's async engine.

`application` takes each request past `origins` and the key's check to a route, or to one of its
`mounts`. A route is a function in `routes`, whose signature is all there is to declare: `route`
checks requests against it, and `openapi` describes it. No route decides a permission. Each works
through an engine that has its caller's key, and so ends in the same operations as gRPC.

There are no cookies and no sessions. A key never travels in a URL.
Only `meters` is imported when a server starts; the rest waits for the first request.
"""
