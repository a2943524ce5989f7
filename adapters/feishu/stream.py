"""The long connection."""

import asyncio
import base64
import json
import time
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import ClientWebSocketResponse, WSMsgType, WSServerHandshakeError
from google.protobuf.message import DecodeError
from yarl import URL

from gateway import SHAPE_ERRORS, Host, Never, PlatformError, Retry, read_json

from .api import Api
from .frames import CONTROL, Fragments, Frame, ping
from .parse import chat_of

PONG_TIMEOUT = 10.0
TOO_MANY_CONNECTIONS = "1000040350"


async def listen(host: Host, api: Api) -> None:
    endpoint = await api.socket_endpoint()
    url = URL(endpoint["URL"], encoded=True)
    try:
        socket = await host.client.session.ws_connect(url)
    except WSServerHandshakeError as error:
        raise _refusal(error) from None
    host.connected()
    try:
        await _Connection(host, socket, int(url.query["service_id"]), endpoint.get("ClientConfig")).run()
    finally:
        with suppress(TimeoutError):
            await asyncio.wait_for(socket.close(), 1)


def _refusal(error: WSServerHandshakeError) -> PlatformError:
    headers: Any = error.headers or {}
    status = headers.get("handshake-status", str(error.status))
    if headers.get("handshake-autherrcode") == TOO_MANY_CONNECTIONS:
        return Never("Feishu allows this app no more connections; stop a process that holds one")
    return (Never if status == "403" else Retry)(
        f"Feishu refused the socket: {status} {headers.get('handshake-msg', '')}"[:200]
    )


class _Connection:
    def __init__(self, host: Host, socket: ClientWebSocketResponse[Any], service: int, config: Any) -> None:
        self._host = host
        self._socket = socket
        self._service = service
        self._fragments = Fragments()
        self._interval = 120.0
        self._configure(config)

    def _configure(self, config: Any) -> None:
        with suppress(*SHAPE_ERRORS):
            self._interval = max(0.1, float(config["PingInterval"] or self._interval))

    async def run(self) -> None:
        pinged, unanswered = -float("inf"), False
        while True:
            if not unanswered and time.monotonic() >= pinged + self._interval:
                await self._socket.send_bytes(ping(self._service))
                pinged, unanswered = time.monotonic(), True
            # Silence may only mean a quiet chat, so the connection counts as dead only after an unanswered ping.
            wait = min(PONG_TIMEOUT, 2 * self._interval) if unanswered else pinged + self._interval - time.monotonic()
            try:
                async with asyncio.timeout(wait):
                    data = await self._socket.receive()
            except TimeoutError:
                if unanswered:
                    raise Retry("a ping drew no answer") from None
                continue
            if data.type not in (WSMsgType.BINARY, WSMsgType.TEXT):
                return
            unanswered = False
            try:
                await self._take(Frame.FromString(data.data))
            except (DecodeError, *SHAPE_ERRORS) as error:
                self._host.log.warning("frame_unreadable", error=type(error).__name__)

    async def _take(self, frame: Any) -> None:
        began = time.monotonic()
        headers = {header.key: header.value for header in frame.headers}
        if frame.method == CONTROL:
            if headers.get("type") == "pong" and frame.payload:
                self._configure(read_json(frame.payload))
            return
        payload = self._fragments.add(headers, frame.payload)
        if payload is None:  # only the completing fragment is acknowledged
            return
        try:
            event = read_json(payload)
        except ValueError:
            event = payload.decode(errors="replace")  # stored for the operator
        acknowledge = partial(self._acknowledge, frame, event, began)
        if headers.get("type") in ("event", "card"):
            await self._host.dispatch(event, acknowledge, chat_of=chat_of)
        else:
            await acknowledge(True)

    async def _acknowledge(self, frame: Any, event: Any, began: float, stored: bool) -> None:
        ack: dict[str, Any] = {"code": 200 if stored else 500}
        with suppress(*SHAPE_ERRORS):
            if stored and event["header"]["event_type"] == "card.action.trigger":
                ack["data"] = base64.b64encode(b"{}").decode()  # the card stays as it is
        frame.payload = json.dumps(ack, separators=(",", ":")).encode()
        frame.headers.add(key="biz_rt", value=str(round((time.monotonic() - began) * 1000)))
        await self._socket.send_bytes(frame.SerializeToString())
