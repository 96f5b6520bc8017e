"""The writing side of a connection: fewer packets, a gentle close, and a way to drop a client that does not read."""

import asyncio
import socket
import struct
from contextlib import suppress

_SMALL_BYTES = 16_384
_LINGER_SECONDS = 2
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class BufferedTransport:
    """The transport as uvicorn writes to it.

    uvicorn writes an answer's head and body apart, and each write costs a packet and wakes the client. So small writes
    are held until the loop's next turn, when all the requests in hand have been computed.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._held = b""
        self._written = 0
        self._sent = -1
        self._sent_at = 0.0
        self._closes_when_sent = False
        self.is_closed = False
        self.is_receiving = False

    def is_closing(self) -> bool:
        return self.is_closed or self._transport.is_closing()

    def write(self, data: bytes) -> None:
        if len(self._held) + len(data) > _SMALL_BYTES:
            self._flush(data)
            return
        if not self._held:
            self._loop.call_soon(self._flush)
        self._held += data

    def stalled_seconds(self, now: float) -> float | None:
        """How long the client has been seen to take nothing of what waits for it, or None if nothing waits."""
        if not (unsent := self._transport.get_write_buffer_size()):
            return None
        if self._written - unsent != self._sent:
            self._sent = self._written - unsent
            self._sent_at = now
        return now - self._sent_at

    def close(self) -> None:
        """Closing on a request that is still coming would reset the connection, and lose the refusal just sent."""
        self._flush()
        if self.is_closing():
            return
        self.is_closed = True
        if self.is_receiving:
            with suppress(OSError):  # The client has reset the connection.
                self._transport.write_eof()
                self._transport.resume_reading()
            self._loop.call_later(_LINGER_SECONDS, self.close_when_sent)
        else:
            self.close_when_sent()

    def resume_writing(self) -> None:
        if self._closes_when_sent:
            self.close_when_sent()

    def abort(self) -> None:
        """Close at once. What is unsent is dropped, from the kernel's buffer too."""
        self.is_closed = True
        if self._transport.get_write_buffer_size():
            with suppress(OSError):
                self._transport.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE
                )
        self._transport.abort()

    def close_when_sent(self) -> None:
        """The transport would do this waiting itself, but uvloop's ignores `abort` once it has been told to close."""
        self._flush()
        self.is_closed = True
        if self._transport.is_closing():
            return
        if self._transport.get_write_buffer_size():
            self._closes_when_sent = True
            self._transport.set_write_buffer_limits(high=0)  # Writing now resumes only when all has been sent.
        else:
            self._transport.close()

    def _flush(self, data: bytes = b"") -> None:
        held, self._held = self._held, b""
        if (held or data) and not self.is_closing():
            self._written += len(held) + len(data)
            self._transport.writelines((held, data) if data else (held,))
