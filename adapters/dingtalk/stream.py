"""Stream mode: JSON frames over a WebSocket."""

import asyncio
import random
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import ClientError, ClientWebSocketResponse, WSMsgType
from yarl import URL

from gateway import SHAPE_ERRORS, Host, read_json

from .api import BOT_TOPIC

HEARTBEAT = 20.0  # aiohttp pings after this much silence, and gives the pong half as long
HANDOVER = 10  # DingTalk closes a socket this long after `disconnect`


async def listen(host: Host, socket_url: Callable[[], Awaitable[str]]) -> None:
    """Read the stream, and open a new socket when DingTalk sends `disconnect`.

    The old socket is read a while longer, because messages may still be on their way to it.
    """
    loop, quick_moves = asyncio.get_running_loop(), 0
    readers: list[asyncio.Task[None]] = []
    try:
        while True:
            socket = await _open(host, socket_url, readers)
            host.connected()
            readers, opened = [reader for reader in readers if not reader.done()], loop.time()
            for old in readers:
                loop.call_later(HANDOVER, old.cancel)
            told_to_move: asyncio.Future[bool] = loop.create_future()
            readers.append(asyncio.create_task(_read(host, socket, told_to_move)))
            if not await told_to_move:
                return
            quick_moves = quick_moves + 1 if loop.time() - opened < HANDOVER else 0
            await asyncio.sleep(min(30, max(0, quick_moves - 1)) * random.uniform(0.5, 1))
    finally:
        for reader in readers:
            reader.cancel()
        await asyncio.gather(*readers, return_exceptions=True)


async def _open(
    host: Host, socket_url: Callable[[], Awaitable[str]], readers: list[asyncio.Task[None]]
) -> ClientWebSocketResponse[Any]:
    """Open a socket. A failure is retried for as long as an old socket is still being read."""
    deadline = time.monotonic() + HANDOVER
    while True:
        try:
            return await host.client.session.ws_connect(URL(await socket_url(), encoded=True), heartbeat=HEARTBEAT)
        except Exception:
            if time.monotonic() > deadline or all(reader.done() for reader in readers):
                raise
            await asyncio.sleep(random.uniform(0.5, 1))


async def _read(host: Host, socket: ClientWebSocketResponse[Any], told_to_move: asyncio.Future[bool]) -> None:
    try:
        with suppress(ClientError, ConnectionError):
            async for data in socket:
                if data.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                    break
                try:
                    frame = read_json(data.data)
                    topic = frame["headers"]["topic"]
                except SHAPE_ERRORS as error:
                    host.log.warning("frame_unreadable", error=type(error).__name__)
                    continue
                if topic == "disconnect" and not told_to_move.done():
                    told_to_move.set_result(True)
                elif frame.get("type") == "SYSTEM":
                    if topic == "ping":
                        await _answer(socket, frame, 200, frame.get("data"))
                elif topic == BOT_TOPIC:  # parsing calls nobody, so no chat can hold up another
                    await host.dispatch(_event(frame), partial(_acknowledge, socket, frame))
                else:
                    await _answer(socket, frame, 404, "{}")
    finally:
        if not told_to_move.done():
            told_to_move.set_result(False)
        with suppress(TimeoutError):
            await asyncio.wait_for(socket.close(), 1)


def _event(frame: dict[str, Any]) -> Any:
    try:
        return read_json(frame["data"])
    except SHAPE_ERRORS:
        # Store the unreadable frame for an operator, without its credential.
        return re.sub(r"session=[^\s\"&]*", "session=…", str(frame.get("data")))


async def _acknowledge(socket: ClientWebSocketResponse[Any], frame: dict[str, Any], stored: bool) -> None:
    await _answer(socket, frame, 200 if stored else 500, '{"response":null}')


async def _answer(socket: ClientWebSocketResponse[Any], frame: dict[str, Any], code: int, data: Any) -> None:
    headers = {"messageId": frame["headers"].get("messageId"), "contentType": "application/json"}
    await socket.send_json({"code": code, "message": "OK" if code == 200 else "", "headers": headers, "data": data})
