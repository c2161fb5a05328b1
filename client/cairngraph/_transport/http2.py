"""One gRPC stream on an HTTP/2 connection of its own (RFC 9113), without I/O.

This is only as much of HTTP/2 as that needs. The server's headers are never decoded: the stream
is meant to last for ever, so it is enough to know that it ended.
"""

import struct
from collections.abc import Iterable
from typing import Final

_MESSAGE_MAX_BYTES: Final = 64 * 1024 * 1024

_PREFACE: Final = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_STREAM: Final = 1
_DATA, _HEADERS, _RST_STREAM, _SETTINGS, _PING, _GOAWAY, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
_END_STREAM, _ACK, _END_HEADERS, _PADDED = 0x1, 0x1, 0x4, 0x8
_ENABLE_PUSH, _INITIAL_WINDOW_SIZE, _MAX_FRAME_SIZE = 2, 4, 5

_DEFAULT_WINDOW_BYTES: Final = 65_535
_DEFAULT_FRAME_BYTES: Final = 16_384
_RECEIVE_WINDOW_BYTES: Final = 2**30  # every reply is wanted, so the server is never held back
_RECEIVE_FRAME_BYTES: Final = 2**20

_FRAME_HEADER: Final = struct.Struct(">IBI")  # length and type in one word, flags, stream
_MESSAGE_HEADER: Final = struct.Struct(">BI")  # compressed, length
_SETTING: Final = struct.Struct(">HI")
_WORD: Final = struct.Struct(">I")
_RESERVED_BIT_MASK: Final = 2**31 - 1


class ProtocolError(ConnectionError):
    """The peer is not speaking gRPC as we know it."""


class GrpcStream:
    """The client's end of a bidirectional stream of messages.

    Attributes:
        output: Bytes for the socket. The owner removes those that it has written.
        ended: The server has ended the stream.
        draining: The server has asked for no new work on this connection.
    """

    def __init__(
        self, scheme: str, method: str, authority: str, metadata: Iterable[tuple[str, str]]
    ) -> None:
        self.output = bytearray(_PREFACE)
        self.ended = False
        self.draining = False
        self._greeted = False
        self._frames_in = bytearray()
        self._messages_in = bytearray()
        self._messages_out = bytearray()
        self._unacknowledged_bytes = 0
        self._connection_window = self._stream_window = _DEFAULT_WINDOW_BYTES
        self._initial_window = _DEFAULT_WINDOW_BYTES
        self._frame_max_bytes = _DEFAULT_FRAME_BYTES

        settings = {
            _ENABLE_PUSH: 0,
            _INITIAL_WINDOW_SIZE: _RECEIVE_WINDOW_BYTES,
            _MAX_FRAME_SIZE: _RECEIVE_FRAME_BYTES,
        }
        headers = [
            (":method", "POST"),
            (":scheme", scheme),
            (":path", method),
            (":authority", authority),
            ("content-type", "application/grpc"),
            ("te", "trailers"),
            *metadata,
        ]
        self._put(_SETTINGS, 0, 0, b"".join(_SETTING.pack(*item) for item in settings.items()))
        self._put(_WINDOW_UPDATE, 0, 0, _WORD.pack(_RECEIVE_WINDOW_BYTES - _DEFAULT_WINDOW_BYTES))
        self._put(_HEADERS, _END_HEADERS, _STREAM, b"".join(_literal(*item) for item in headers))

    @property
    def blocked(self) -> bool:
        """Whether a message is waiting for the server's windows to open."""
        return bool(self._messages_out)

    def send(self, message: bytes) -> None:
        """Move `message` to `output`, now or as the server's windows open."""
        self._messages_out += _MESSAGE_HEADER.pack(0, len(message))
        self._messages_out += message
        self._release()

    def receive(self, data: bytes) -> list[bytearray]:
        """Take bytes from the socket, and return the messages that they complete."""
        frames = self._frames_in
        frames += data
        while len(frames) >= _FRAME_HEADER.size:
            word, flags, stream = _FRAME_HEADER.unpack_from(frames)
            kind, length = word & 0xFF, word >> 8
            if length > _RECEIVE_FRAME_BYTES or not (self._greeted or kind == _SETTINGS):
                raise ProtocolError("it does not speak gRPC; is this the HTTP port?")
            end = _FRAME_HEADER.size + length
            if len(frames) < end:
                break
            payload = frames[_FRAME_HEADER.size : end]
            del frames[:end]
            try:
                self._on_frame(kind, flags, stream, payload)
            except (struct.error, IndexError):
                raise ProtocolError(f"it sent a malformed HTTP/2 frame of type {kind}") from None
        return self._take_messages()

    def _on_frame(self, kind: int, flags: int, stream: int, payload: bytearray) -> None:
        if kind == _DATA:
            self._on_data(flags, payload)
        elif kind == _WINDOW_UPDATE:
            increment = _WORD.unpack(payload)[0] & _RESERVED_BIT_MASK
            if stream:
                self._stream_window += increment
            else:
                self._connection_window += increment
            self._release()
        elif kind == _PING and not flags & _ACK:
            self._put(_PING, _ACK, 0, payload)
        elif kind == _SETTINGS and not flags & _ACK:
            self._on_settings(payload)
        elif kind == _RST_STREAM or (kind == _HEADERS and flags & _END_STREAM):
            self.ended = True
        elif kind == _GOAWAY:
            self.draining = True
            self.ended |= _WORD.unpack_from(payload)[0] & _RESERVED_BIT_MASK < _STREAM

    def _on_data(self, flags: int, payload: bytearray) -> None:
        self._messages_in += payload[1 : len(payload) - payload[0]] if flags & _PADDED else payload
        if flags & _END_STREAM:
            self.ended = True
        self._unacknowledged_bytes += len(payload)
        if self._unacknowledged_bytes >= _RECEIVE_FRAME_BYTES:
            for stream in (0, _STREAM):
                self._put(_WINDOW_UPDATE, 0, stream, _WORD.pack(self._unacknowledged_bytes))
            self._unacknowledged_bytes = 0

    def _on_settings(self, payload: bytearray) -> None:
        self._greeted = True
        for setting, value in _SETTING.iter_unpack(payload):
            if setting == _INITIAL_WINDOW_SIZE:
                self._stream_window += value - self._initial_window
                self._initial_window = value
            elif setting == _MAX_FRAME_SIZE:
                self._frame_max_bytes = value
        self._put(_SETTINGS, _ACK, 0, b"")
        self._release()

    def _take_messages(self) -> list[bytearray]:
        messages = []
        buffer = self._messages_in
        while len(buffer) >= _MESSAGE_HEADER.size:
            compressed, length = _MESSAGE_HEADER.unpack_from(buffer)
            if compressed or length > _MESSAGE_MAX_BYTES:
                raise ProtocolError("it sent a message that is compressed or too large")
            end = _MESSAGE_HEADER.size + length
            if len(buffer) < end:
                break
            messages.append(buffer[_MESSAGE_HEADER.size : end])
            del buffer[:end]
        return messages

    def _release(self) -> None:
        waiting = self._messages_out
        while waiting:
            window = min(self._connection_window, self._stream_window, self._frame_max_bytes)
            if window <= 0:
                return
            payload = waiting[:window]
            del waiting[:window]
            self._connection_window -= len(payload)
            self._stream_window -= len(payload)
            self._put(_DATA, 0, _STREAM, payload)

    def _put(self, kind: int, flags: int, stream: int, payload: bytes | bytearray) -> None:
        self.output += _FRAME_HEADER.pack(len(payload) << 8 | kind, flags, stream)
        self.output += payload


def varint(number: int) -> bytes:
    """Encode `number` seven bits to a byte, lowest first, as both HPACK and protobuf do."""
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _literal(name: str, value: str) -> bytes:
    """Encode a header as a never-indexed literal (RFC 7541, 6.2.3), which needs no table."""
    encoded = b"\x10"
    for text in (name.encode(), value.encode()):
        encoded += bytes([len(text)]) if len(text) < 0x7F else b"\x7f" + varint(len(text) - 0x7F)
        encoded += text
    return encoded
