"""The routers that an engine may call, and which of them it is calling now."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

from cairngraph._transport.tls import TlsMismatch, Trust
from cairngraph.errors import InvalidArgument
from cairngraph.limits import TENANT_MAX_BYTES

_DEFAULT_PORT: Final = 7800
_API_KEY_MAX_BYTES: Final = 4096
_ADDRESS: Final = re.compile(
    r"(?P<host>([\w-]{1,63}\.)*[\w-]{1,63}\.?|\[[\w:.%]+\])(:(?P<port>\d{1,5}))?", re.ASCII
)
_HOST_MAX_CHARACTERS: Final = 253

# How long a router may ignore a ping. Giving up on a busy one costs its open transactions, which
# is worth risking sooner when there is another to turn to.
_PATIENCE_SECONDS: Final = 2.5
_SOLE_ROUTER_PATIENCE_SECONDS: Final = 10.0


@dataclass(eq=False, repr=False)
class Router:
    """One router and how to call it. `place` is a `host:port`, or an embedded store's directory.

    Each of these has a connection of its own, even if another has the same place.
    """

    place: str | Path
    metadata: tuple[tuple[str, str], ...]
    patience_seconds: float
    trust: Trust | None = None  # None is plaintext
    is_stopping: bool = False  # it has said so

    def __str__(self) -> str:
        return f"the server at {self.place}"

    def mismatch(self, reason: str) -> TlsMismatch:
        return TlsMismatch(f"cannot use {self}: {reason}")

    def locate(self) -> str:
        """Return a gRPC target. This blocks while an embedded server that is not running starts."""
        if isinstance(self.place, str):
            return self.place
        from cairngraph.embedded import ensure_server

        return ensure_server(self.place)


class Routers:
    """All the routers of a target. Calls stay with `current` for as long as it serves them."""

    def __init__(
        self,
        target: str | os.PathLike[str] | None,
        data_dir: str | os.PathLike[str] | None,
        tenant: str | None,
        api_key: str | None,
        tls_ca: str | os.PathLike[str] | None = None,
    ) -> None:
        places = _places(target, data_dir)
        trust = Trust(tls_ca) if isinstance(target, str) and target.startswith("grpcs://") else None
        if trust is None and tls_ca is not None:
            raise InvalidArgument("a CA file is of use only with a grpcs:// target", field="tls_ca")
        metadata = []
        if tenant is not None:
            metadata.append(("cairngraph-tenant", _header(tenant, "tenant", TENANT_MAX_BYTES)))
        if api_key is not None:
            key = _header(api_key, "api_key", _API_KEY_MAX_BYTES)
            metadata.append(("authorization", f"Bearer {key}"))
        patience = _PATIENCE_SECONDS if len(places) > 1 else _SOLE_ROUTER_PATIENCE_SECONDS
        self.all = [Router(place, tuple(metadata), patience, trust) for place in places]
        self._position = 0

    @property
    def current(self) -> Router:
        return self.all[self._position]

    def avoid(self, router: Router) -> None:
        """Move on from `router`, unless another caller already has."""
        position = self._position
        if self.all[position] is router:
            if router.is_stopping:
                # Behind a load balancer, a new connection finds another router at this place.
                # Open transactions keep the old one.
                self.all[position] = replace(router, is_stopping=False)
            self._position = (position + 1) % len(self.all)


def socket_address(target: str) -> str | tuple[str, int]:
    """Return the path of a Unix socket, or a host and port, for what `Router.locate` gave."""
    if target.startswith("unix:"):
        return target.removeprefix("unix:").removeprefix("//")
    host, _, port = target.rpartition(":")
    return host.strip("[]"), int(port)


def _places(target: object, data_dir: object) -> list[str] | list[Path]:
    if (target is None) == (data_dir is None):
        raise InvalidArgument(
            "give either a target, such as './data' or 'grpc://host:7800', or data_dir=",
            field="target",
        )
    if isinstance(target, str) and target.startswith(("grpc://", "grpcs://")):
        scheme = target[: target.index("//") + 2]
        return [_address(part, scheme) for part in target.split(",")]
    directory = data_dir if target is None else target
    if not isinstance(directory, str | os.PathLike) or not directory or "://" in str(directory):
        raise InvalidArgument(
            f"{directory!r} is neither a directory nor grpc://host:port[,host:port],"
            " or grpcs:// for TLS",
            field="target",
        )
    # Absolute, so that the engine keeps its store if the process changes directory.
    return [Path(directory).expanduser().absolute()]


def _address(text: str, scheme: str) -> str:
    match = _ADDRESS.fullmatch(text.strip().removeprefix(scheme).removesuffix("/"))
    port = int(match["port"] or _DEFAULT_PORT) if match else 0
    if match is None or not 0 < port < 2**16 or len(match["host"]) > _HOST_MAX_CHARACTERS:
        raise InvalidArgument(f"{text!r} in the target is not host:port", field="target")
    return f"{match['host']}:{port}"


def _header(value: object, field: str, max_bytes: int) -> str:
    if isinstance(value, str) and len(value) <= max_bytes and re.fullmatch("[!-~]+", value):
        return value
    raise InvalidArgument(
        f"{field} must be 1 to {max_bytes} printable ASCII characters, with no spaces", field=field
    )
