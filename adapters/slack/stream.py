"""Socket Mode: JSON envelopes over a WebSocket."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import ClientError, ClientWebSocketResponse, WSMsgType
from yarl import URL

from gateway import SHAPE_ERRORS, Host, Never, read_json

from .api import Api
from .parse import channel_of
from .verify import without_credentials

HEARTBEAT = 20.0  # aiohttp pings after this much silence, and gives the pong half as long
HANDOVER = 15  # Slack warns about 10 s before it closes a socket
MIN_LIFE = 1  # so that sockets which are dismissed at once are not opened in a tight loop


async def listen(host: Host, api: Api) -> None:
    """Slack replaces a socket every few hours. The old one is read meanwhile, since a tap is never sent again."""
    loop = asyncio.get_running_loop()
    readers: list[asyncio.Task[None]] = []
    try:
        while True:
            url = URL(await api.socket_url(), encoded=True)
            socket, opened = await host.client.session.ws_connect(url, heartbeat=HEARTBEAT), loop.time()
            readers = [reader for reader in readers if not reader.done()]
            for old in readers:
                loop.call_later(HANDOVER, old.cancel)
            dismissal: asyncio.Future[str | None] = loop.create_future()
            readers.append(asyncio.create_task(_read(host, socket, dismissal)))
            if (reason := await dismissal) is None:
                return await readers[-1]
            if reason == "link_disabled":
                raise Never("Socket Mode has been turned off in the app's settings")
            await asyncio.sleep(max(0, opened + MIN_LIFE - loop.time()))
    finally:
        for reader in readers:
            reader.cancel()
        await asyncio.gather(*readers, return_exceptions=True)


async def _read(host: Host, socket: ClientWebSocketResponse[Any], dismissal: asyncio.Future[str | None]) -> None:
    """`dismissal` gets Slack's reason for asking us to reconnect, or None if the socket ends without one."""
    try:
        with suppress(ClientError, ConnectionError):
            async for data in socket:
                if data.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                    break
                try:
                    frame = read_json(data.data)
                    kind = frame["type"]
                except SHAPE_ERRORS as error:
                    host.log.warning("frame_unreadable", error=type(error).__name__)
                    continue
                if kind == "hello":
                    host.connected()
                elif kind == "disconnect" and not dismissal.done():
                    dismissal.set_result(str(frame.get("reason")))
                elif "envelope_id" in frame:
                    acknowledge = partial(_acknowledge, socket, frame["envelope_id"])
                    await host.dispatch(without_credentials(frame.get("payload")), acknowledge, chat_of=channel_of)
    finally:
        if not dismissal.done():
            dismissal.set_result(None)
        with suppress(TimeoutError):
            await asyncio.wait_for(socket.close(), 1)


async def _acknowledge(socket: ClientWebSocketResponse[Any], envelope_id: object, stored: bool) -> None:
    if stored:  # there is no failure ack: Slack repeats an event that got none
        await socket.send_json({"envelope_id": envelope_id})
