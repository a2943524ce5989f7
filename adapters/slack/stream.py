"""Socket Mode: JSON envelopes over a WebSocket."""

from functools import partial
from typing import Any

from gateway import Host, Never

from .. import sockets
from ..sockets import Socket
from .api import Api
from .parse import channel_of
from .verify import without_credentials


async def listen(host: Host, api: Api) -> None:
    await sockets.listen(host, api.socket_url, partial(_take, host))


async def _take(host: Host, socket: Socket, frame: Any) -> bool:
    kind = frame["type"]
    if kind == "hello":
        host.connected()
    elif kind == "disconnect" and frame.get("reason") == "link_disabled":
        raise Never("Socket Mode has been turned off in the app's settings")
    elif "envelope_id" in frame:
        acknowledge = partial(_acknowledge, socket, frame["envelope_id"])
        await host.dispatch(without_credentials(frame.get("payload")), acknowledge, chat_of=channel_of)
    return bool(kind == "disconnect")


async def _acknowledge(socket: Socket, envelope_id: object, stored: bool) -> None:
    if stored:  # there is no failure ack: Slack repeats an event that got none
        await socket.send_json({"envelope_id": envelope_id})
