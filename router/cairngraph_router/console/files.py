"""Serves the console's files from memory, so that no request ever names a path on disk."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib import resources
from pathlib import PurePath
from typing import Final

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from cairngraph.errors import NotFound
from cairngraph_router.http_front.statuses import Refusal
from cairngraph_router.router import Router

_MEDIA_TYPES: Final = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY: Final = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",  # or another page could have a reviewer click Approve unawares
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS: Final = {
    "cache-control": "no-cache",  # so that an upgrade never mixes old modules with new
    "content-security-policy": "; ".join(_POLICY),
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}


@dataclass(frozen=True, slots=True)
class _File:
    content: bytes
    media_type: str
    etag: str


@asynccontextmanager
async def mounted(router: Router) -> AsyncIterator[ASGIApp]:
    files = await asyncio.to_thread(_read_files)

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        if (file := files.get(scope["path"])) is None:
            raise NotFound("the console has no such file; it is at /")
        if scope["method"] not in ("GET", "HEAD"):
            raise Refusal(405, "the console takes GET and HEAD", {"allow": "GET, HEAD"})
        headers = {**_HEADERS, "etag": file.etag}
        if file.etag in Headers(scope=scope).get("if-none-match", ""):
            response = Response(None, 304, headers)
        else:
            response = Response(file.content, 200, headers, file.media_type)
        await response(scope, receive, send)

    yield application


def _read_files() -> dict[str, _File]:
    files = {}
    for entry in (resources.files("cairngraph_router.console") / "static").iterdir():
        if media_type := _MEDIA_TYPES.get(PurePath(entry.name).suffix):
            content = entry.read_bytes()
            path = "/" if entry.name == "index.html" else f"/console/{entry.name}"
            files[path] = _File(content, media_type, f'"{hashlib.sha256(content).hexdigest()}"')
    return files
