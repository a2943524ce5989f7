"""Fake long connections. `tests/adapters/test_vendor_sdks.py` checks them against the vendors' own clients."""

import asyncio
import json
import uuid
from collections import Counter

from aiohttp import WSMsgType, web

from .waiting import until


class SocketServer:
    def __init__(self, platform):
        self.platform = platform
        self.sockets, self.transports, self.timeline = [], [], []
        self.opens, self.acks = [], asyncio.Queue()
        self.tickets, self.outages = set(), 0
        self.muted, self.frames = set(), Counter()  # both by a socket's number

    def ticket(self):
        self.tickets.add(ticket := f"ticket-s3cret+{uuid.uuid4().hex}")
        return ticket

    async def accept(self, request, ticket):
        if ticket not in self.tickets:
            return web.Response(status=403, headers={"handshake-status": "403", "handshake-msg": "bad ticket"})
        self.tickets.remove(ticket)  # one connection each
        socket = web.WebSocketResponse(autoping=False)
        await socket.prepare(request)
        number = len(self.sockets)
        self.sockets.append(socket)
        self.transports.append(request.transport)
        self.timeline.append(f"open {number}")
        try:
            await self.greet(socket)
            async for message in socket:
                if number in self.muted or message.type == WSMsgType.ERROR:
                    continue
                self.frames[number] += 1
                if message.type == WSMsgType.PING:
                    await socket.pong(message.data)
                elif message.type != WSMsgType.PONG:
                    await self.heard(socket, message.data)
        finally:
            self.timeline.append(f"close {number}")
        return socket

    async def greet(self, socket):
        """For a platform that speaks first on a new socket."""

    async def connected(self, count=1):
        await until(lambda: len(self.sockets) >= count)

    async def ack(self):
        return await asyncio.wait_for(self.acks.get(), 20)

    async def deliver(self, event):
        """Push an event, and return the code of its ack."""
        await self.push(event)
        return (await self.ack())["code"]


class DingTalkSocket(SocketServer):
    TOPIC = "/v1.0/im/bot/messages/get"

    def routes(self):
        return [web.post("/v1.0/gateway/connections/open", self.open), web.get("/connect", self.connect)]

    async def open(self, request):
        self.opens.append(body := await request.json())
        if self.outages:
            self.outages -= 1
            return web.Response(status=503)
        if (body["clientId"], body["clientSecret"]) != ("dingexample01", "ding-s3cret"):
            return web.json_response({"code": "authFailed", "message": "no"}, status=401)
        return web.json_response({"endpoint": f"ws{self.platform.origin[4:]}/connect", "ticket": self.ticket()})

    async def connect(self, request):
        return await self.accept(request, request.query["ticket"])

    async def heard(self, socket, data):
        self.acks.put_nowait(json.loads(data))

    async def push(self, data, kind="CALLBACK", topic=TOPIC, socket=-1):
        id = uuid.uuid4().hex  # new on every push, repeats included
        headers = {"topic": topic, "messageId": id, "contentType": "application/json", "time": "1790000000123"}
        await self.sockets[socket].send_json(
            {"specVersion": "1.0", "type": kind, "headers": headers, "data": json.dumps(data)}
        )
        return id


def _varint(number):
    return bytes([number & 127 | 128]) + _varint(number >> 7) if number > 127 else bytes([number])


def _field(number, value):
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _fields(data):
    stream = iter(data)

    def varint(byte):
        return byte & 127 | varint(next(stream)) << 7 if byte > 127 else byte

    for first in stream:
        tag, value = varint(first), varint(next(stream))
        yield tag >> 3, bytes(next(stream) for _ in range(value)) if tag & 7 == 2 else value


def encode_frame(method, headers, payload=b"", seq=0, log=0):
    pairs = [_field(5, _field(1, key.encode()) + _field(2, value.encode())) for key, value in headers.items()]
    return b"".join(
        [_field(1, seq), _field(2, log), _field(3, 7), _field(4, method), *pairs, payload and _field(8, payload)]
    )


class FeishuSocket(SocketServer):
    def __init__(self, platform):
        super().__init__(platform)
        self.pings, self.refusal = [], 0
        self.config = {"PingInterval": 120, "ReconnectCount": -1, "ReconnectInterval": 120, "ReconnectNonce": 30}

    def routes(self):
        return [web.post("/callback/ws/endpoint", self.open), web.get("/ws", self.connect)]

    async def open(self, request):
        self.opens.append(body := await request.json())
        if self.refusal or (body["AppID"], body["AppSecret"]) != ("cli_a1", "lark-s3cret"):
            return web.json_response({"code": self.refusal or 1000040344, "msg": "no credential"})
        url = f"ws{self.platform.origin[4:]}/ws?device_id=11&service_id=7&ticket={self.ticket().replace('+', '%2B')}"
        return web.json_response({"code": 0, "msg": "", "data": {"URL": url, "ClientConfig": self.config}})

    async def connect(self, request):
        return await self.accept(request, request.query["ticket"])

    async def heard(self, socket, data):
        fields = [*_fields(data)]
        headers = {pair[1].decode(): pair[2].decode() for pair in (dict(_fields(v)) for n, v in fields if n == 5)}
        frame = dict(fields)
        if headers["type"] == "ping":
            self.pings.append(data)
            await socket.send_bytes(encode_frame(0, {"type": "pong"}, json.dumps(self.config).encode()))
        else:
            self.acks.put_nowait({**json.loads(frame[8]), "ids": [frame[n] for n in (1, 2, 3, 4)], "headers": headers})

    async def push(self, event, fragments=1, id=None):
        event = {**event, "header": {**event["header"], "token": ""}}
        payload, id = json.dumps(event, ensure_ascii=False).encode(), id or uuid.uuid4().hex
        size = -(-len(payload) // fragments)
        for seq in reversed(range(fragments)):
            headers = {"type": "event", "message_id": id, "trace_id": "t", "sum": str(fragments), "seq": str(seq)}
            await self.sockets[-1].send_bytes(encode_frame(1, headers, payload[seq * size : (seq + 1) * size], 300, 2))
