"""uvicorn's HTTP connection, with a bound on everything that a client can make it hold or wait for."""

import asyncio
from time import monotonic
from typing import Any, Literal, cast

from httptools import HttpParserCallbackError, HttpParserError, HttpParserUpgrade, HttpRequestParser, parse_url
from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

from fitline.api.http.problems import INTERNAL_ERROR, HttpError
from fitline.errors import FitlineError
from fitline.limits import Limits
from fitline.server.flow import ReadFlow
from fitline.server.shortcut import ShortcutProtocol
from fitline.server.transport import BufferedTransport

_HEAD_SLICE_BYTES = 4096
_BODY_SLICE_BYTES = 32_768
_TURN_SECONDS = 0.002


class HttpConnection(ShortcutProtocol):
    """One client's connection.

    It sets no timer: `server.watchdog` asks every connection for its `lateness`, which costs requests nothing.
    """

    flow: ReadFlow
    url = b""
    _expecting: Literal["request", "head", "body"] = "head"
    # Bytes received since a head last ended or a body grew. The parser keeps them, be they headers or trailers.
    _pending_bytes = 0
    _body_bytes = 0
    # The request being answered. uvicorn's `cycle` is the latest to arrive, which may be waiting behind it.
    _answering: RequestResponseCycle | None = None
    _refusal: FitlineError | None = None
    _measures_head = True
    _declines_upgrade = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._limits: Limits = self.app.gateway.services.limits
        self._buffered = BufferedTransport(transport, self.loop)
        self._waiting_since = monotonic()
        self.transport = cast(asyncio.Transport, self._buffered)
        self.flow = ReadFlow(transport, self.pipeline, self._parse_in_slices)
        self.app.watchdog.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.app.watchdog.forget(self)
        if self._answering is not None:
            self._answering.disconnected = True
            self._answering.message_event.set()
        self.pipeline.clear()
        self._buffered.is_closed = True
        super().connection_lost(exc)

    def eof_received(self) -> bool:  # type: ignore[override]
        """True leaves the closing to the buffered transport."""
        self._buffered.close_when_sent()
        return True

    def resume_writing(self) -> None:
        super().resume_writing()
        self._buffered.resume_writing()

    def data_received(self, data: bytes) -> None:
        self.may_take_shortcut = True
        if len(data) <= _HEAD_SLICE_BYTES:
            self._parse(data)
            self.hand_over()
        else:
            self._parse_in_slices(memoryview(data))

    def on_message_begin(self) -> None:
        if self._expecting == "request":
            self._expecting = "head"
            self._waiting_since = monotonic()
        self._buffered.is_receiving = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if self._measures_head and self._head_bytes() > self._limits.max_head_bytes:
            raise self._head_too_large()
        if self.parser.should_upgrade():
            if self.parser.get_method() == b"CONNECT":
                raise HttpError(400, "malformed_request", "This service is no proxy, and takes no CONNECT.")
            self._declines_upgrade = True
            return
        super().on_headers_complete()
        self._expecting = "body"
        self._pending_bytes = self._body_bytes = 0
        self._waiting_since = monotonic()

    def on_body(self, body: bytes) -> None:
        self._pending_bytes = 0
        self._body_bytes += len(body)
        self._waiting_since = monotonic()
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self._declines_upgrade:
            self._pending_bytes = 0
            self._buffered.is_receiving = False
            super().on_message_complete()
            self._expecting = "request"  # Last, so that a failure above is answered as this request's.

    def on_response_complete(self) -> None:
        self._answering = None
        self._waiting_since = monotonic()
        if self._buffered.is_closed:
            return
        if self.pipeline:
            self._start_asgi_task(*self.pipeline.pop())
        elif self._refusal:
            self.refuse(self._refusal)
        if self.flow.read_paused:
            self.flow.resume_reading()

    def lateness(self, now: float) -> float:
        """The share of its allowed time that the client has kept the service waiting. 0 while the service works."""
        limits = self._limits
        if (stalled := self._buffered.stalled_seconds(now)) is not None:
            self._waiting_since = now
            return stalled / limits.max_silence_seconds
        waited = now - self._waiting_since
        if self._expecting == "body":
            return 0 if self.flow.read_paused else waited / limits.max_silence_seconds
        if self._answering:
            return 0
        return waited / (limits.max_head_seconds if self._expecting == "head" else self.timeout_keep_alive)

    def time_out(self, now: float) -> None:
        if self._buffered.stalled_seconds(now) is not None:
            self.abort()
        elif self._answering:
            pass  # The route that reads the body times it too, and answers 408.
        elif self._expecting == "head" and self._buffered.is_receiving:
            detail = f"The URL and headers took more seconds to come than {self._limits.describe('max_head_seconds')}."
            self.refuse(HttpError(408, "head_stalled", detail))
        else:
            self._buffered.close()

    def refuse(self, error: FitlineError) -> None:
        """Give this error as the connection's last answer, after those to the requests that came before."""
        self.hand_over()
        self._refusal = error.with_traceback(None)  # Its frames would keep the packet until the next collection.
        if self._expecting == "body":  # The fault is in a request that the app has already.
            is_due = self.cycle is self._answering and not self.cycle.response_started
        elif self._answering:
            return
        else:
            is_due = True
        if is_due and not self._buffered.is_closing():
            self.write_response(self.app.gateway.refusal(error))
        self._buffered.is_receiving = True
        self._buffered.close()

    def abort(self) -> None:
        self._buffered.abort()

    def _parse_in_slices(self, data: memoryview) -> None:
        """One packet can hold thousands of requests, or of chunks. Other connections get their turns in between."""
        until = monotonic() + _TURN_SECONDS
        while data:
            size = max(self._body_to_come(), _BODY_SLICE_BYTES) if self._expecting == "body" else _HEAD_SLICE_BYTES
            self._parse(data[:size])
            data = data[size:]
            if data and (self.pipeline or monotonic() > until):
                self.flow.defer(data)
                break
        self.hand_over()

    def _body_to_come(self) -> int:
        """So many bytes are one callback of the parser, which has checked the length. 0 for a body in chunks."""
        lengths = (int(value) for name, value in self.headers if name == b"content-length")
        return next(lengths, 0) - self._body_bytes

    def _parse(self, data: bytes | memoryview) -> None:
        if self._refusal or self._buffered.is_closed:
            return
        self._pending_bytes += len(data)
        # A head that lies within one small slice needs no measuring.
        self._measures_head = self._expecting == "head" or len(data) > self._limits.max_head_bytes
        try:
            try:
                self.parser.feed_data(data)
            except HttpParserUpgrade as upgrade:
                self._decline_upgrades(memoryview(data)[upgrade.args[0] :])
        except HttpParserError as error:
            self.refuse(_as_refusal(error, self.url))
        else:
            if self._pending_bytes > self._limits.max_head_bytes:
                self.refuse(self._head_too_large())

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._answering = cycle
        super()._start_asgi_task(cycle, app)

    def _decline_upgrades(self, rest: memoryview) -> None:
        """httptools skips the body of a request that offers an upgrade, as Java's HttpClient and `curl --http2` do.

        No offer is taken up, so the head is parsed again without it, and then the `rest` of the packet.
        """
        while True:
            start = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
            headers = [b": ".join(header) for header in self.headers if header[0] != b"upgrade"]
            self._declines_upgrade = False
            self.parser = HttpRequestParser(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn sets up its own.
            self.parser.feed_data(b"\r\n".join([start, *headers, b"\r\n"]))
            try:
                return self.parser.feed_data(rest)
            except HttpParserUpgrade as upgrade:
                rest = rest[upgrade.args[0] :]

    def _head_bytes(self) -> int:
        return len(self.url) + sum(len(name) + len(value) + len(": \r\n") for name, value in self.headers)

    def _head_too_large(self) -> HttpError:
        limit = self._limits.describe("max_head_bytes")
        if self._expecting == "head" and len(self.url) > self._limits.max_head_bytes // 2:
            return HttpError(414, "limit_exceeded", f"The URL, with the headers, has more bytes than {limit}.")
        return HttpError(431, "limit_exceeded", f"The headers, with the URL, have more bytes than {limit}.")


def _as_refusal(error: HttpParserError, url: bytes) -> FitlineError:
    """The parser wraps whatever a callback raises: a refusal, uvicorn's failure to read the URL, or a bug."""
    is_from_callback = isinstance(error, HttpParserCallbackError)
    if is_from_callback and isinstance(error.__context__, FitlineError):
        return error.__context__
    if is_from_callback and _has_path(url):
        bug = FitlineError(INTERNAL_ERROR, "The service failed unexpectedly. Its log has the cause.")
        bug.__cause__ = error.__context__
        return bug
    reason = error if type(error) is HttpParserError else "its method or URL cannot be read"
    return HttpError(400, "malformed_request", f"The request is not HTTP/1.1: {reason}.")


def _has_path(url: bytes) -> bool:
    """Whether uvicorn can read one from it."""
    try:
        path = parse_url(url).path
    except HttpParserError:
        return False
    return bool(path) and path.isascii()
