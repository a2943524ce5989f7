"""Stream mode: JSON frames over a WebSocket."""

import re
from functools import partial
from typing import Any

from gateway import SHAPE_ERRORS, Host, read_json

from .. import sockets
from ..sockets import Socket
from .api import BOT_TOPIC, Api


async def listen(host: Host, api: Api) -> None:
    await sockets.listen(host, api.socket_url, partial(_take, host), on_open=host.connected)


async def _take(host: Host, socket: Socket, frame: Any) -> bool:
    topic = frame["headers"]["topic"]
    if topic == "disconnect":
        return True
    if frame.get("type") == "SYSTEM":
        if topic == "ping":
            await _answer(socket, frame, 200, frame.get("data"))
    elif topic == BOT_TOPIC:  # parsing calls nobody, so no chat can hold up another
        await host.dispatch(_event(frame), partial(_acknowledge, socket, frame))
    else:
        await _answer(socket, frame, 404, "{}")
    return False


def _event(frame: dict[str, Any]) -> Any:
    try:
        return read_json(frame["data"])
    except SHAPE_ERRORS:
        # Store the unreadable frame for an operator, without its credential.
        return re.sub(r"session=[^\s\"&]*", "session=…", str(frame.get("data")))


async def _acknowledge(socket: Socket, frame: dict[str, Any], stored: bool) -> None:
    await _answer(socket, frame, 200 if stored else 500, '{"response":null}')


async def _answer(socket: Socket, frame: dict[str, Any], code: int, data: Any) -> None:
    headers = {"messageId": frame["headers"].get("messageId"), "contentType": "application/json"}
    await socket.send_json({"code": code, "message": "OK" if code == 200 else "", "headers": headers, "data": data})
