"""Addresses as flags give them: `host:port`, `[v6 host]:port` or, for gRPC, `unix:PATH`."""

import re
import socket
from collections.abc import Mapping
from typing import Final

from cairngraph.errors import FailedPrecondition, InvalidArgument
from cairngraph_core.rpc.sockets import UNIX
from cairngraph_core.rpc.sockets import split as split

ANY_LOOPBACK_PORT: Final = "127.0.0.1:0"
_LOOPBACK_OF_WILDCARD: Final = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_ORIGIN: Final = re.compile(r"(http(s)?://(?:[a-z0-9._-]+|\[[0-9a-f:.]+\])(?::[0-9]{1,5})?)/?")


def is_unix(address: str) -> bool:
    return address.startswith(UNIX)


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def checked(address: str) -> str:
    """Return `address` if gRPC could use it."""
    if not is_unix(address):
        split(address)
    return address


def parse_peers(text: str) -> dict[int, str]:
    """Read `1=host:port,2=host:port` into addresses by server id."""
    peers: dict[int, str] = {}
    for peer in text.split(","):
        server_id, equals, address = peer.strip().partition("=")
        if not equals or not server_id.isdecimal() or int(server_id) < 1:
            raise InvalidArgument(f"{peer!r} is not a peer: write ID=HOST:PORT, with ids from 1")
        if int(server_id) in peers or address in peers.values():
            raise InvalidArgument(f"The peer {peer!r} repeats an id or an address")
        peers[int(server_id)] = checked(address)
    return peers


def check_joiner(server_id: int, address: str, peers: Mapping[int, str]) -> None:
    """Refuse an address that the whole cluster would be told, and could not reach this node at."""
    host, port = split(address)
    if host in _LOOPBACK_OF_WILDCARD or not port:
        raise InvalidArgument(f"--join-as is what other nodes dial, and they cannot dial {address}")
    for peer, listed in peers.items():
        if (peer == server_id) != (listed == address):
            raise InvalidArgument(
                f"--join-as puts node {server_id} at {address}, but --peers has {peer}={listed}"
            )


def reachable(address: str) -> str:
    """Return where a client on this machine finds a server that listens on `address`."""
    if is_unix(address):
        return address
    host, port = split(address)
    return join(_LOOPBACK_OF_WILDCARD.get(host, host), port)


def target(address: str, *, tls: bool = False) -> str:
    """Return `address` as `--at` and `GraphEngine` take it."""
    return f"grpcs://{address}" if tls else f"grpc://{address}"


def url(address: str, *, tls: bool = False) -> str:
    """Return an HTTP address as a browser takes it."""
    return f"https://{address}" if tls else f"http://{address}"


def parse_origins(text: str | None) -> frozenset[str]:
    """Read `https://a.example,http://localhost:5173` into origins as browsers write them."""
    origins = set()
    for given in filter(None, map(str.strip, (text or "").split(","))):
        if not (match := _ORIGIN.fullmatch(given.lower())):
            raise InvalidArgument(
                f"{given!r} in --http-origins is not an origin: write it as https://HOST[:PORT]"
            )
        origins.add(match[1].removesuffix(":443" if match[2] else ":80"))
    return frozenset(origins)


def bind(address: str) -> tuple[socket.socket, str]:
    """Return a TCP socket bound to `address`, and that address with its real port."""
    host, port = split(address)
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind((host, port))
    except OSError as error:
        bound.close()
        raise FailedPrecondition(f"Cannot listen on {address}: {error.strerror}") from error
    return bound, join(host, bound.getsockname()[1])
