import asyncio
import contextlib

import aiohttp

from .waiting import free_port, until


async def balance(servers, delivery, choose):
    """Send to two replicas at once, as a platform's retry might, until one acknowledges."""

    async def post(server):
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            return (await asyncio.wait_for(server.post(delivery), 0.5)).status == 200

    async def acked():
        return any(await asyncio.gather(*map(post, choose.sample(servers, 2))))

    await until(acked, 60)


class Forwarder:
    """One address for whichever server is the primary. Open connections stay where they are, as with DNS."""

    def __init__(self, target):
        self.target, self.port, self.flowing = target, free_port(), asyncio.Event()
        self.flowing.set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._forward, "127.0.0.1", self.port)
        return self

    async def __aexit__(self, *error):
        self._server.close()

    async def _forward(self, reader, writer):
        async def pipe(source, sink):
            with contextlib.suppress(ConnectionError), contextlib.closing(sink):
                while data := await source.read(2**16):
                    await self.flowing.wait()
                    sink.write(data)

        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.target)
            await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))
