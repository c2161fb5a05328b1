"""`mcp`."""

from enum import StrEnum
from typing import Annotated

from cairngraph_ops.cli import flags, options
from cairngraph_ops.cli.flags import flag


class Profile(StrEnum):
    FULL = "full"
    STARTER = "starter"


def mcp(
    at: options.At,
    profile: Annotated[
        Profile,
        flag(
            "profile",
            None,
            "Every tool, or the few that most agents need.",
            envvar="CAIRNGRAPH_MCP_PROFILE",
        ),
    ] = Profile.FULL,
    tenant: flags.Tenant = None,
    api_key: options.ApiKey = None,
    tls_ca: options.TlsCa = None,
) -> None:
    """Serve the tools for agents over MCP, on standard input and output."""
    import asyncio

    from cairngraph import AsyncGraphEngine
    from cairngraph_router.mcp_front.stdio import serve

    asyncio.run(serve(AsyncGraphEngine(at, tenant=tenant, api_key=api_key, tls_ca=tls_ca), profile))
