"""Streamable HTTP, mounted behind the HTTP front's checks of origin, key and size."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Final
from urllib.parse import parse_qs

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import ASGIApp, Receive, Scope, Send

from cairngraph.errors import InvalidArgument, NotFound
from cairngraph.limits import REQUEST_MAX_BYTES
from cairngraph_router.http_front.mounts import engine_in
from cairngraph_router.mcp_front.server import Session, make_server
from cairngraph_router.mcp_front.tools import PROFILES
from cairngraph_router.router import Router

_SESSION_KEY: Final = "cairngraph.mcp"


@asynccontextmanager
async def mounted(_: Router) -> AsyncIterator[ASGIApp]:
    # The SDK logs every request, and quotes those that are malformed.
    logging.getLogger("mcp").setLevel(logging.CRITICAL)
    manager = StreamableHTTPSessionManager(
        make_server(lambda context: context.request.scope[_SESSION_KEY]),  # type: ignore[union-attr]
        json_response=True,
        stateless=True,
        max_request_body_size=REQUEST_MAX_BYTES,
        json_cancel_on_disconnect=True,
    )

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].rstrip("/") != "/mcp":
            raise NotFound("MCP is served at /mcp")
        profile = parse_qs(scope["query_string"].decode("latin-1")).get("profile", ["full"])[-1]
        if profile not in PROFILES:
            raise InvalidArgument(f"profile must be {' or '.join(PROFILES)}", field="profile")
        session = Session(engine_in(scope), PROFILES[profile])
        await manager.handle_request({**scope, _SESSION_KEY: session}, receive, send)

    async with manager.run():
        yield application
