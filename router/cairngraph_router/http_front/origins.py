"""Keeps web pages on other origins from using a server that their visitor can reach.

A browser names the page behind a request in `Origin` and `Sec-Fetch-Site`, and no page can change
those. One way round is left: a page has its own name resolve to this server, and so is on the same
origin. It has no key, so only a server without keys must also know the name in `Host`.
"""

import ipaddress
from collections.abc import Mapping
from typing import Final

from cairngraph.errors import PermissionDenied

_HEADERS: Final = (
    "authorization, cairngraph-tenant, content-type, last-event-id, traceparent, tracestate,"
    " mcp-method, mcp-name, mcp-protocol-version, mcp-session-id"
)
PREFLIGHT_HEADERS: Final = {
    "access-control-allow-methods": "GET, POST, PATCH, DELETE",
    "access-control-allow-headers": _HEADERS,
    "access-control-max-age": "600",
}


class Origins:
    """`listed` are the other origins that the operator trusts. `host` is what the server binds."""

    def __init__(self, listed: frozenset[str], host: str, *, has_keys: bool) -> None:
        self._listed = listed
        self._names = {host.lower(), *(_name_in(origin.partition("://")[2]) for origin in listed)}
        self._has_keys = has_keys

    def check_host(self, headers: Mapping[str, str]) -> None:
        name = _name_in(headers.get("host", "localhost"))
        if not (self._has_keys or name in self._names or _cannot_be_rebound(name)):
            raise PermissionDenied(
                f"a server without keys does not answer to the name {name!r:.100}: use localhost or"
                " its IP address, or list this URL in --http-origins"
            )

    def check_page(self, headers: Mapping[str, str]) -> None:
        """Refuse a request that a page of another origin has made."""
        origin, site = headers.get("origin"), headers.get("sec-fetch-site")
        if origin in self._listed or site in ("same-origin", "none"):
            return
        host = headers.get("host", "").lower()
        if site is None and origin in (None, f"http://{host}", f"https://{host}"):
            return
        raise PermissionDenied(
            "a web page on another origin may not call this server, unless --http-origins lists it"
        )

    def shared_with(self, headers: Mapping[str, str]) -> dict[str, str]:
        """Return the headers that let a page on a listed origin read the answer."""
        if (origin := headers.get("origin")) not in self._listed:
            return {}
        return {
            "access-control-allow-origin": str(origin),
            "access-control-expose-headers": "retry-after, mcp-session-id",
            "vary": "origin",
        }


def _name_in(authority: str) -> str:
    if authority.startswith("["):
        return authority[1:].partition("]")[0]
    return authority.partition(":")[0].lower()


def _cannot_be_rebound(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost"
    return True
