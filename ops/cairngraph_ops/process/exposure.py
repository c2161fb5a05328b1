"""Whether a server may listen where it was told to. Each check comes before anything is bound.

The checks do no I/O. They raise to refuse, and otherwise return a warning to log, if there is one.
"""

import ipaddress

from cairngraph.errors import FailedPrecondition
from cairngraph_ops.process import addresses


def check_router(listen: str, *, keys: bool, tls: bool, allow_unauthenticated: bool) -> str | None:
    if is_local(listen):
        return None
    if not keys:
        return _unauthenticated(listen, "--admin-key-file", allow_unauthenticated)
    if not tls:
        return (
            f"API keys and data cross the network to {listen} unencrypted. Give --tls-cert and"
            " --tls-key, unless a proxy in front of this server provides TLS"
        )
    return None


def check_node(listen: str, *, cluster_tls: bool, allow_unauthenticated: bool) -> str | None:
    if is_local(listen) or cluster_tls:
        return None
    return _unauthenticated(listen, "--cluster-tls", allow_unauthenticated)


def is_local(address: str) -> bool:
    """Whether only this machine can reach `address`. A name is not looked up, as it may change."""
    if addresses.is_unix(address):
        return True
    host, _ = addresses.split(address)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _unauthenticated(listen: str, flag: str, allowed: bool) -> str:
    danger = f"Anyone who can reach {listen} can read, change and delete all data"
    if not allowed:
        raise FailedPrecondition(
            f"Refusing to listen beyond loopback without authentication. {danger}:"
            f" give {flag}, or accept that with --allow-unauthenticated"
        )
    return f"{danger}, since there is no {flag}"
