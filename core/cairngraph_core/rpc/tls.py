"""A server's certificate: for its clients, or for the other members of its cluster.

The files are read again at each handshake, so ones that are replaced take effect without a restart.
They are used only once they pass the checks, so a pair caught half replaced harms nobody.
"""

import contextlib
import logging
import ssl
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final, NoReturn

import grpc

from cairngraph._transport.http2 import ALPN_MARK
from cairngraph.errors import InvalidArgument

logger = logging.getLogger(__name__)

# What the certificate of every router and node names, whatever its address: addresses may change.
MEMBER_NAME: Final = "member.cairngraph.internal"
# The files of a cluster's folder, named as in a Kubernetes secret.
CERTIFICATE_FILE: Final = "tls.crt"
KEY_FILE: Final = "tls.key"
CA_FILE: Final = "ca.crt"

_HANDSHAKE_ROUNDS: Final = 3


@dataclass(frozen=True, slots=True)
class _Contents:
    chain: bytes
    key: bytes = field(repr=False)
    authorities: bytes | None


@dataclass(frozen=True, slots=True)
class _Contexts:
    http: ssl.SSLContext
    callee: ssl.SSLContext
    caller: ssl.SSLContext


class Certificate:
    """A chain and its key. With `ca`, TLS is mutual, and only a cluster's members are let in.

    Raises:
        InvalidArgument: The files cannot be used.
    """

    def __init__(self, chain: Path, key: Path, ca: Path | None = None) -> None:
        self.chain, self.key, self.ca = chain, key, ca
        self._lock = threading.Lock()  # gRPC's own threads make the handshakes
        self._contents = self._read()
        self._contexts = self._check()
        self._complaint = ""

    @classmethod
    def of_cluster(cls, folder: Path) -> "Certificate":
        return cls(folder / CERTIFICATE_FILE, folder / KEY_FILE, folder / CA_FILE)

    def server_credentials(self) -> grpc.ServerCredentials:
        served = self._current()

        def configuration() -> grpc.ServerCertificateConfiguration:
            pairs = [(served.key, served.chain)]
            return grpc.ssl_server_certificate_configuration(pairs, served.authorities)

        def fetch() -> Any:  # None keeps what is there, though the stubs do not say so
            nonlocal served
            before, served = served, self._current()
            return None if served is before else configuration()

        return grpc.dynamic_ssl_server_credentials(configuration(), fetch, self.ca is not None)

    def http_context(self) -> ssl.SSLContext:
        """Return what to shake hands with now, on the HTTP port."""
        self._current()
        return self._contexts.http

    def callee_context(self) -> ssl.SSLContext:
        """The same, for a lone stream that comes in."""
        self._current()
        return self._contexts.callee

    def caller_context(self) -> ssl.SSLContext:
        """The same, for a lone stream to another member, whose name must be `MEMBER_NAME`."""
        self._current()
        return self._contexts.caller

    def admits(self, peer: Mapping[str, Any] | None) -> bool:
        """Judge a caller's verified certificate, which the CA may have signed for another use."""
        return self.ca is None or ("DNS", MEMBER_NAME) in (peer or {}).get("subjectAltName", ())

    def _current(self) -> _Contents:
        with self._lock:
            try:
                if (contents := self._read()) != self._contents:
                    contexts = self._check()
                    if contents == self._read():  # or what was checked is something newer
                        self._contents, self._contexts = contents, contexts
                        logger.info("Now using the new certificate in %s", self.chain)
                self._complaint = ""
            except InvalidArgument as error:
                if self._complaint != error.message:
                    self._complaint = error.message
                    logger.warning("Keeping the certificate in use: %s", error.message)
            return self._contents

    def _read(self) -> _Contents:
        try:
            authorities = self.ca.read_bytes() if self.ca else None
            return _Contents(self.chain.read_bytes(), self.key.read_bytes(), authorities)
        except OSError as error:
            raise InvalidArgument(f"cannot read {error.filename}: {error.strerror}") from None

    def _check(self) -> _Contexts:
        """Find what is wrong with the files, of which gRPC would only say that it cannot bind."""
        http, callee = (self._context(ssl.PROTOCOL_TLS_SERVER) for _ in range(2))
        contexts = _Contexts(http, callee, self._context(ssl.PROTOCOL_TLS_CLIENT))
        callee.set_alpn_protocols(["h2"])
        contexts.caller.set_alpn_protocols(["h2", ALPN_MARK])
        _check_kind_of_key(self.chain)
        if self.ca is None:
            return contexts
        http.verify_mode = callee.verify_mode = ssl.CERT_REQUIRED
        try:
            _shake_hands(contexts.caller, callee)
        except ssl.SSLError as error:
            reason = getattr(error, "verify_message", error.reason)
            raise InvalidArgument(
                f"{self.chain} must be signed by {self.ca}, be in date, have the DNS name"
                f" {MEMBER_NAME}, and be for both servers and clients: {reason}"
            ) from None
        return contexts

    def _context(self, protocol: ssl._SSLMethod) -> ssl.SSLContext:
        def refuse_passphrase() -> NoReturn:  # or OpenSSL would prompt for one
            raise InvalidArgument(f"{self.key} is encrypted; give a key with no passphrase")

        context = ssl.SSLContext(protocol)
        context.hostname_checks_common_name = False
        try:
            context.load_cert_chain(self.chain, self.key, refuse_passphrase)
        except OSError as error:
            reason = getattr(error, "reason", None)
            raise InvalidArgument(
                f"{self.chain} and {self.key} must be a PEM certificate and its own private key"
                + (f": {reason}" if reason else "")
            ) from None
        if self.ca is not None:
            try:
                context.load_verify_locations(self.ca)
            except OSError:
                raise InvalidArgument(f"{self.ca} holds no PEM certificate") from None
        return context


async def refuse_outsider(context: "grpc.aio.ServicerContext[Any, Any]") -> None:
    """End a call over mutual TLS whose certificate the CA signed for some other purpose."""
    peer = context.auth_context()
    names = peer.get("x509_subject_alternative_name", ())
    if "x509_pem_cert" in peer and MEMBER_NAME.encode() not in names:
        await context.abort(
            grpc.StatusCode.UNAUTHENTICATED, f"the caller's certificate does not name {MEMBER_NAME}"
        )


def _check_kind_of_key(chain: Path) -> None:
    """gRPC would serve any kind, and then its own clients would fail without a reason."""
    from cryptography import exceptions, x509  # only a process with TLS pays for these
    from cryptography.hazmat.primitives.asymmetric import ec, rsa

    try:
        key = x509.load_pem_x509_certificate(chain.read_bytes()).public_key()
    except (OSError, ValueError, exceptions.UnsupportedAlgorithm):
        raise InvalidArgument(f"{chain} is not a well-formed PEM certificate") from None
    curve = key.curve if isinstance(key, ec.EllipticCurvePublicKey) else None
    if not isinstance(key, rsa.RSAPublicKey) and not isinstance(curve, ec.SECP256R1 | ec.SECP384R1):
        raise InvalidArgument(f"the key of {chain} must be RSA, or ECDSA on P-256 or P-384")


def _shake_hands(client: ssl.SSLContext, server: ssl.SSLContext) -> None:
    """Have a member meet itself, in memory."""
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    caller = client.wrap_bio(down, up, server_hostname=MEMBER_NAME)
    callee = server.wrap_bio(up, down, server_side=True)
    for end in (caller, callee) * _HANDSHAKE_ROUNDS:
        with contextlib.suppress(ssl.SSLWantReadError):
            end.do_handshake()
