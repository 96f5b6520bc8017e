"""Answers given from the connection's own callback, which need no task and no ASGI messages."""

from fastapi import Response
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from fitline.api.http.gateway import Shortcut

_LONGEST_URL = 1024


class ShortcutProtocol(HttpToolsProtocol):
    """A request that arrives whole is first offered to the app's shortcut.

    uvicorn hears of such a request only if the shortcut declines, or the rest of its body is still to come.
    """

    _shortcut: Shortcut | None = None
    _body = b""
    # One for each packet, so that a pipeline of requests cannot keep the loop from other connections.
    _may_take_shortcut = False

    def feed(self, data: bytes | memoryview) -> None:
        self._may_take_shortcut = True
        try:
            self.parser.feed_data(data)
        finally:
            self._hand_over()

    def write_response(self, response: Response) -> None:
        head = b"\r\n".join(map(b": ".join, self.server_state.default_headers + response.raw_headers))
        self.transport.write(b"".join((STATUS_LINE[response.status_code], head, b"\r\n\r\n", response.body)))

    def on_headers_complete(self) -> None:
        parser = self.parser
        is_free = self.cycle is None or self.cycle.response_complete
        is_usual = parser.get_method() == b"POST" and parser.get_http_version() == "1.1" and parser.should_keep_alive()
        is_special = self.expect_100_continue or len(self.url) > _LONGEST_URL or self.flow.write_paused
        if self._may_take_shortcut and is_free and is_usual and not is_special:
            self._shortcut = self.app.gateway.shortcut(self.url)
        self._may_take_shortcut = False
        if self._shortcut is None:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._shortcut is not None and not self._body:
            self._body = body
        else:
            self._hand_over()
            super().on_body(body)

    def on_message_complete(self) -> None:
        if self._shortcut is None or (response := self._shortcut(self.headers, self._body)) is None:
            self._hand_over()
            super().on_message_complete()
            return
        self._shortcut = None
        self._body = b""
        self.write_response(response)
        self.on_response_complete()

    def _hand_over(self) -> None:
        if self._shortcut is not None:
            self._shortcut = None
            body, self._body = self._body, b""
            super().on_headers_complete()
            if body:
                super().on_body(body)
