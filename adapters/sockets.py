"""Reads JSON frames from a WebSocket that the platform replaces now and then."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeAlias

from aiohttp import ClientError, ClientWebSocketResponse, WSMsgType
from yarl import URL

from gateway import SHAPE_ERRORS, Host, read_json

HEARTBEAT = 20.0  # aiohttp pings after this much silence, and gives the pong half as long
OVERLAP = 15  # the platforms warn about 10 s before they close a socket

Socket: TypeAlias = "ClientWebSocketResponse[Any]"
Take = Callable[[Socket, Any], Awaitable[bool]]  # handles a frame, and says whether it asks for a new socket
SocketUrl = Callable[[], Awaitable[str]]


async def listen(host: Host, socket_url: SocketUrl, take: Take, on_open: Callable[[], None] = lambda: None) -> None:
    """Read until a socket ends unannounced. A replaced socket is read a while longer, as events may be on their way."""
    loop, quick_moves = asyncio.get_running_loop(), 0
    readers: list[asyncio.Task[None]] = []
    try:
        while True:
            socket = await _open(host, socket_url, readers)
            on_open()
            readers, opened = [reader for reader in readers if not reader.done()], loop.time()
            for old in readers:
                loop.call_later(OVERLAP, old.cancel)
            told_to_move: asyncio.Future[bool] = loop.create_future()
            readers.append(asyncio.create_task(_read(host, socket, take, told_to_move)))
            if not await told_to_move:
                return await readers[-1]
            quick_moves = quick_moves + 1 if loop.time() - opened < OVERLAP else 0
            await asyncio.sleep(min(30, max(0, quick_moves - 1)) * random.uniform(0.5, 1))
    finally:
        for reader in readers:
            reader.cancel()
        await asyncio.gather(*readers, return_exceptions=True)


async def _open(host: Host, socket_url: SocketUrl, readers: list[asyncio.Task[None]]) -> Socket:
    """Open a socket. A failure is retried for as long as an old socket is still being read."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + OVERLAP
    while True:
        try:
            return await host.client.session.ws_connect(URL(await socket_url(), encoded=True), heartbeat=HEARTBEAT)
        except Exception:
            if loop.time() > deadline or all(reader.done() for reader in readers):
                raise
            await asyncio.sleep(random.uniform(0.5, 1))


async def _read(host: Host, socket: Socket, take: Take, told_to_move: asyncio.Future[bool]) -> None:
    try:
        with suppress(ClientError, ConnectionError):
            async for data in socket:
                if data.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                    break
                try:
                    if await take(socket, read_json(data.data)) and not told_to_move.done():
                        told_to_move.set_result(True)
                except SHAPE_ERRORS as error:
                    host.log.warning("frame_unreadable", error=type(error).__name__)
    finally:
        if not told_to_move.done():
            told_to_move.set_result(False)
        with suppress(TimeoutError):
            await asyncio.wait_for(socket.close(), 1)
