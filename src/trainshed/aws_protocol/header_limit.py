"""Bounds a request's line and headers, which httptools gathers without limit and before any key."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 256 << 10  # a browser sends the cookies of everything else on localhost


class HeaderLimitProtocol(HttpToolsProtocol):
    """Refuses a request whose line and headers are too large.

    It counts what the parser has taken since it last handed anything on, so trailers count too.
    """

    _held = 0

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            room = MAX_HEAD_BYTES - self._held
            piece, data = data[:room], data[room:]
            self._held += len(piece)
            super().data_received(piece)
            if self._held == MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response(
                    f"The request's line and headers are larger than {MAX_HEAD_BYTES >> 10} KiB."
                )

    def on_headers_complete(self) -> None:
        self._held = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._held = 0
        super().on_message_complete()
