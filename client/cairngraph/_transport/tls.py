"""TLS for `grpcs://`: whom to trust, a stream that encrypts without I/O, and why a handshake fails.

The server's certificate and its name are always verified. Nothing turns that off.
"""

import contextlib
import os
import socket
import ssl
from pathlib import Path
from typing import Final

from cairngraph._transport.http2 import ALPN_MARK, Caller
from cairngraph.errors import FailedPrecondition, InvalidArgument

CA_VARIABLE: Final = "CAIRNGRAPH_TLS_CA"

_RECORD_MAX_BYTES: Final = 16_384
_FIRST_RECORD_TYPES: Final = (b"\x15", b"\x16")  # an alert, or a part of the handshake
_NAME_MISMATCH_CODES: Final = (62, 64)  # OpenSSL's, for a host name and for an IP address
_UNKNOWN_ISSUER_CODES: Final = (2, 7, 18, 19, 20, 21)


class TlsMismatch(FailedPrecondition):
    """A router cannot be trusted, or differs from the target on TLS. Waiting would not help."""


class HandshakeError(ConnectionError):
    """The reason for a `TlsMismatch`, from a stream, which does not know its router."""


class Trust:
    """The authorities that may vouch for a router: those in a file, or else the system's."""

    def __init__(self, ca_file: object) -> None:
        if ca_file is None:
            ca_file = os.environ.get(CA_VARIABLE) or None
        if ca_file is None:
            self._roots: bytes | None = None
            self.context = ssl.create_default_context()
        elif isinstance(ca_file, str | os.PathLike):
            try:
                path = Path(ca_file).expanduser()
                self.context = ssl.create_default_context(cafile=path)
                self._roots = path.read_bytes()
            except (OSError, ValueError) as error:
                reason = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error
                raise InvalidArgument(
                    f"cannot use {ca_file} as a CA file: {reason}", field="tls_ca"
                ) from None
        else:
            raise InvalidArgument("tls_ca must be the path of a PEM file", field="tls_ca")
        self.context.set_alpn_protocols(["h2", ALPN_MARK])

    def roots(self) -> bytes | None:
        """Return the same authorities for grpcio, which would otherwise use a list of its own."""
        if self._roots is None and (system_file := ssl.get_default_verify_paths().cafile):
            return Path(system_file).read_bytes()
        return self._roots


class _Handshake:
    """The client's side of TLS over two buffers, as far as the end of the handshake."""

    def __init__(self, context: ssl.SSLContext, host: str | None) -> None:
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self.incoming, self.outgoing, server_hostname=host)
        self.done = self._answered = False
        with contextlib.suppress(ssl.SSLWantReadError):
            self.tls.do_handshake()

    def advance(self, data: bytes) -> None:
        if not self._answered and not data.startswith(_FIRST_RECORD_TYPES):
            raise HandshakeError("it does not speak TLS; use grpc://, or give it --tls-cert")
        self._answered = True
        self.incoming.write(data)
        try:
            self.tls.do_handshake()
        except ssl.SSLWantReadError:
            return
        except ssl.SSLCertVerificationError as error:
            raise HandshakeError(_describe(error)) from None
        except ssl.SSLError as error:
            raise HandshakeError(f"the TLS handshake failed with {error.reason}") from None
        if self.tls.selected_alpn_protocol() != "h2":
            raise HandshakeError("it speaks TLS, but does not offer HTTP/2 by ALPN")
        self.done = True


class TlsStream:
    """A `Caller` whose bytes are encrypted. None leaves until the server is verified.

    Doing this in memory leaves the sockets, and the code that drives them, as they are without TLS.
    """

    def __init__(self, inner: Caller, trust: Trust, host: str) -> None:
        self._inner = inner
        self._handshake = _Handshake(trust.context, host)
        self.output = bytearray(self._handshake.outgoing.read())

    @property
    def ended(self) -> bool:
        return self._inner.ended

    @property
    def draining(self) -> bool:
        return self._inner.draining

    @property
    def blocked(self) -> bool:
        return self._inner.blocked

    def send(self, message: bytes) -> None:
        self._inner.send(message)
        self._encrypt()

    def receive(self, data: bytes) -> list[bytearray]:
        if self._handshake.done:
            self._handshake.incoming.write(data)
        else:
            self._handshake.advance(data)
        messages = self._inner.receive(self._decrypt()) if self._handshake.done else []
        self._encrypt()
        return messages

    def _encrypt(self) -> None:
        if self._handshake.done and self._inner.output:
            self._handshake.tls.write(self._inner.output)
            self._inner.output.clear()
        self.output += self._handshake.outgoing.read()

    def _decrypt(self) -> bytes:
        records = []
        try:
            while self._handshake.incoming.pending:
                records.append(self._handshake.tls.read(_RECORD_MAX_BYTES))
                if not records[-1]:  # the server has closed its side, and the socket ends next
                    break
        except ssl.SSLWantReadError:  # the rest of a record is on its way
            pass
        except ssl.SSLError as error:
            if error.reason == "TLSV13_ALERT_CERTIFICATE_REQUIRED":
                raise HandshakeError("it wants a client certificate; is this a node?") from None
            raise ConnectionError(f"TLS failed with {error.reason}") from None
        return b"".join(records)


def find_mismatch(address: tuple[str, int], trust: Trust | None, seconds: float) -> str | None:
    """Return why TLS keeps us from a server, if it does. This blocks, and sends only a handshake.

    A server that wants TLS hangs up on plaintext without a word, just as one that is dying does.
    """
    with contextlib.suppress(OSError), socket.create_connection(address, seconds) as connected:
        context = trust.context if trust else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        handshake = _Handshake(context, address[0])
        while not handshake.done:
            connected.sendall(handshake.outgoing.read())
            if not (data := connected.recv(_RECORD_MAX_BYTES)):
                break
            if trust is None:
                wants_tls = data.startswith(_FIRST_RECORD_TYPES)
                return "it speaks only TLS; use grpcs://HOST:PORT" if wants_tls else None
            try:
                handshake.advance(data)
            except HandshakeError as error:
                return str(error)
    return None


def _describe(error: ssl.SSLCertVerificationError) -> str:
    reason = f"its certificate is not trusted ({error.verify_message.rstrip('.')})"
    if error.verify_code in _NAME_MISMATCH_CODES:
        return f"{reason}; call it by a name that is in the certificate"
    if error.verify_code in _UNKNOWN_ISSUER_CODES:
        return f"{reason}; give the file of its CA as tls_ca=, --tls-ca or {CA_VARIABLE}"
    return reason
