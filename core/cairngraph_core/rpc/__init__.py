"""gRPC, at the edge of a process.

A gRPC message costs about fifty times what an item in one does. So calls travel on long-lived
streams, and each message, called a frame, carries everything that was waiting to be sent.
"""
