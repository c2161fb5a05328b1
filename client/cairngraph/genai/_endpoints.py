"""Which model to ask, where, and with what key."""

import os
from dataclasses import dataclass, field
from typing import Final
from urllib.parse import urlsplit

from cairngraph.errors import FailedPrecondition, InvalidArgument


@dataclass(frozen=True)
class _Vendor:
    """A kind of server.

    Attributes:
        base_url: Where it is unless told otherwise, or "" if it must be told.
        key_variables: The environment variables that may hold its key.
        is_hosted: Its own address needs a key.
    """

    base_url: str
    key_variables: tuple[str, ...] = ()
    is_hosted: bool = False


_VENDORS: Final = {
    "openai": _Vendor("https://api.openai.com/v1", ("OPENAI_API_KEY",), is_hosted=True),
    "anthropic": _Vendor("https://api.anthropic.com", ("ANTHROPIC_API_KEY",), is_hosted=True),
    "google": _Vendor(
        "https://generativelanguage.googleapis.com",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        is_hosted=True,
    ),
    "ollama": _Vendor("http://localhost:11434/v1", ("OLLAMA_API_KEY",)),
    "openai-compatible": _Vendor(""),
}
_NO_KEY: Final = "none"  # the vendors' clients insist on one, even for a server that does not


@dataclass(frozen=True)
class Endpoint:
    vendor: str
    model: str
    base_url: str
    api_key: str = field(repr=False)

    @property
    def is_hosted(self) -> bool:
        return _VENDORS[self.vendor].is_hosted

    def __str__(self) -> str:
        return f"{self.vendor}:{self.model}"


def resolve(model: str | None, base_url: str | None, api_key: str | None) -> Endpoint:
    """Return the endpoint that the arguments of `Provider` and the environment describe."""
    if not model:
        model = os.environ.get("CAIRNGRAPH_MODEL")
        base_url = base_url or os.environ.get("CAIRNGRAPH_MODEL_BASE_URL")
    if not model:
        raise FailedPrecondition(
            "no language model is configured: name one, as in Provider('openai:gpt-4o') or"
            " Provider('ollama:llama3.2'), or set CAIRNGRAPH_MODEL",
            field="model",
        )
    kind, _, name = model.partition(":")
    vendor = _VENDORS.get(kind)
    if vendor is None or not name.strip():
        raise InvalidArgument(
            f"{model!r} is not VENDOR:MODEL, with a vendor among {', '.join(_VENDORS)}",
            field="model",
        )
    api_key = api_key or next(filter(None, map(os.environ.get, vendor.key_variables)), "")
    api_key = api_key.strip()  # one that was read from a file ends in a newline
    if not (api_key.isascii() and api_key.isprintable()):
        raise InvalidArgument("an API key may hold only printable ASCII", field="api_key")
    if vendor.is_hosted and not (api_key or base_url):
        raise FailedPrecondition(
            f"{model} needs an API key: set {vendor.key_variables[0]} or pass api_key=",
            field="api_key",
        )
    base_url = base_url or vendor.base_url
    if not _is_web_address(base_url):
        raise InvalidArgument(
            f"{model} needs a base_url such as http://localhost:8080/v1", field="base_url"
        )
    if kind == "ollama" and not urlsplit(base_url).path.strip("/"):
        base_url = base_url.rstrip("/") + "/v1"  # its address is usually given without
    return Endpoint(kind, name, base_url, api_key or _NO_KEY)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
