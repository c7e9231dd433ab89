"""A TCP relay that makes loopback as slow as a path to another region."""

import asyncio
import contextlib

ROUND_TRIP = 0.04


async def relay(port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    await asyncio.sleep(ROUND_TRIP)  # TCP's handshake, which the kernel has answered at once.
    server_reader, server_writer = await asyncio.open_connection("127.0.0.1", port)
    await asyncio.gather(_one_way(reader, server_writer), _one_way(server_reader, writer))


async def _one_way(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    # Each chunk has its own timer, so that chunks in flight together don't delay each other.
    loop = asyncio.get_running_loop()
    with contextlib.suppress(ConnectionError):
        while data := await source.read(65536):
            loop.call_later(ROUND_TRIP / 2, sink.write, data)
    loop.call_later(ROUND_TRIP / 2, sink.close)
