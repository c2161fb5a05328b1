"""gRPC, at the edge of a process.

A gRPC message costs far more than an item in one does. So calls travel on long-lived streams, and
each message, called a frame, carries everything that was waiting to be sent.

Such a *lone stream* has a connection to itself, and both its ends run on the event loop: `client`
calls, `port` answers, and `pipe` joins either to its socket. grpcio serves every other connection,
which `port` relays to it. On the wire all of it is plain gRPC.
"""
