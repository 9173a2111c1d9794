"""A content filter that does nothing: speed_idle_proxy.py PORT NEXT_HOP_PORT copies bytes."""

import asyncio
import sys
from contextlib import closing, suppress

import uvloop


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError, RuntimeError):
        while data := await reader.read(1 << 16):
            writer.write(data)


async def serve(port: int, next_hop_port: int) -> None:
    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            next_reader, next_writer = await asyncio.open_connection("127.0.0.1", next_hop_port)
            await asyncio.gather(copy(reader, next_writer), copy(next_reader, writer))

    await (await asyncio.start_server(connect, "127.0.0.1", port)).serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(*map(int, sys.argv[1:])))
