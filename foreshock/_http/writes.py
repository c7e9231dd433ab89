"""Sending a request in one write.

httpcore writes a POST's headers and its body separately. Each write costs a system call, a packet
and a TLS record.
"""

import weakref
from typing import Any


def join_writes(stream: Any) -> None:
    """Make a stream of httpcore keep a POST's headers back, and send them with its body."""
    write = type(stream).write
    weak_stream = weakref.proxy(stream)  # A cycle would keep a closed stream's buffers in memory.
    headers = b""

    def joined_write(buffer: bytes, timeout: float | None = None) -> None:
        nonlocal headers
        if buffer.startswith(b"POST ") and buffer.endswith(b"\r\n\r\n"):
            headers = buffer  # Each of our POSTs has a body, which httpcore writes next.
            return
        joined = headers + buffer
        headers = b""
        write(weak_stream, joined, timeout)

    stream.write = joined_write
