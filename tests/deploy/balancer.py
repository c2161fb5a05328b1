"""One address in front of several routers, as a Kubernetes Service or a TCP load balancer gives."""

import itertools
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from cairngraph_ops.process import addresses


@contextmanager
def balancer(targets):
    """Yield a target that hands connections to `targets` in turn.

    It makes no health checks, which is the worst that a real one does: it hangs up on a client
    whose turn falls on a router that is down.
    """
    turns = itertools.cycle([addresses.split(each.removeprefix("grpc://")) for each in targets])

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(next(turns)) as router:
                other_end = {self.request: router, router: self.request}
                for end in other_end:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while True:
                    for end in select.select(list(other_end), [], [])[0]:
                        if not (data := end.recv(65536)):
                            return
                        other_end[end].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield addresses.target(addresses.join(*server.server_address))
        finally:
            server.shutdown()
