"""The HTTP connections of `foreshock serve`."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

HEADERS_TIMEOUT = 10.0  # Seconds from a connection's start, or its last response.


class TimedProtocol(H11Protocol):
    """Closes a connection whose next request doesn't come in time.

    uvicorn's keep-alive timeout is not enough. It starts only after the first response, and a
    client can cancel it by sending a single byte.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._start_timer()
        super().connection_made(transport)

    def on_response_complete(self) -> None:
        self._timer.cancel()
        self._start_timer()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _start_timer(self) -> None:
        self._timer = self.loop.call_later(HEADERS_TIMEOUT, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()
