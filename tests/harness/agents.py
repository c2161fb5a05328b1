"""The official MCP client, for tests that block."""

import json
import os
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from functools import partial

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from cairngraph import errors
from harness.commands import COMMAND


class Agent:
    """`agent(tool, **arguments)` returns a result, or raises the SDK's error with its `hint`."""

    def __init__(self, portal, client):
        self._portal = portal
        self._client = client

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def __call__(self, tool, meta=None, /, **arguments):
        result = self._portal.call(partial(self._client.call_tool, tool, arguments, meta=meta))
        (content,) = result.content
        assert json.loads(content.text) == result.structured_content
        if result.is_error:
            told = result.structured_content["error"]
            error = getattr(errors, told["type"])(told["message"], field=told.get("field", ""))
            error.hint = told.get("hint")
            raise error
        return result.structured_content

    def pages(self, tool, items, **arguments):
        """Return the list called `items` of every page."""
        found, token = [], None
        while not found or token:
            page = self(tool, **arguments, page_token=token)
            found.append(page[items])
            token = page["next_page_token"]
        return found


@contextmanager
def agent_of(server, key=None, tenant=None, *, transport="http", profile="full"):
    """`transport` is "stdio", "http", or "legacy": HTTP with the handshake of older clients."""

    @asynccontextmanager
    async def connected():
        async with AsyncExitStack() as stack:
            if transport == "stdio":
                given = {"CAIRNGRAPH_API_KEY": key, "CAIRNGRAPH_TENANT": tenant}
                way = StdioServerParameters(
                    command=COMMAND[0],
                    args=[*COMMAND[1:], "mcp", "--at", server.target, "--profile", profile],
                    env=os.environ | {name: value for name, value in given.items() if value},
                )
            else:
                given = {"Authorization": key and f"Bearer {key}", "Cairngraph-Tenant": tenant}
                headers = {name: value for name, value in given.items() if value}
                # Loading the system's certificates would take longer than most tests.
                web = httpx2.AsyncClient(
                    headers=headers, timeout=120, verify=False, trust_env=False
                )
                url = f"http://{server.http_address}/mcp?profile={profile}"
                way = streamable_http_client(url, http_client=await stack.enter_async_context(web))
            mode = "legacy" if transport == "legacy" else "auto"
            yield await stack.enter_async_context(Client(way, mode=mode))

    with start_blocking_portal() as portal, ExitStack() as stack:
        client = stack.enter_context(portal.wrap_async_context_manager(connected()))
        try:
            yield Agent(portal, client)
        finally:
            stack.close()  # with no error, which the client would wrap in groups
