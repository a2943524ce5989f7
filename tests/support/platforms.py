"""Fake platforms on loopback sockets. They follow the wire formats, and share no code with the adapters."""

import asyncio
import base64
import hashlib
import hmac
import itertools
import json
import os
import time
from collections import defaultdict
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from .waiting import until

_ids = itertools.count(1)
HANG_UP = "take it, then cut the connection"
STALL = "take it, then never answer"


@dataclass
class Delivery:
    path: str
    body: bytes
    headers: dict
    id: str = ""


class Platform:
    """`shown` is what the people in the chats see. `script` holds the answers to the next sends."""

    name: str

    def __init__(self):
        self.origin = ""
        self.path = f"/webhooks/{self.name}/main"
        self.shown, self.sends, self.script, self.calls = [], [], [], defaultdict(list)
        self.tokens, self.token_delay, self.send_delay = [], 0, 0
        self.files, self.down = {}, False

    @web.middleware
    async def outage(self, request, handler):
        if not self.down:
            return await handler(request)
        self.calls["while down"].append(request.path)
        return web.Response(status=503)

    def routes(self):
        return []

    def message(self, text, *, id=None, chat="chat1", sender="ada", at=None, group=False, **extra):
        id = id or f"m{next(_ids)}"
        delivery = self.sign(self.event(text, id, chat, sender, at or time.time(), group, **extra))
        delivery.id = id
        return delivery

    async def replies(self, server, chat="chat1"):
        return self.shown

    async def sees(self, count):
        await until(lambda: len(self.shown) >= count)
        return self.shown

    async def respond(self, request, text, success, show=True):
        self.sends.append({"path": request.path_qs, **await request.json()})
        await asyncio.sleep(self.send_delay)
        step = self.script.pop(0) if self.script else None
        if isinstance(step, asyncio.Future):  # the test decides later
            step = await step
        if isinstance(step, tuple):
            return web.json_response(step[1], status=step[0], headers=step[2] if len(step) > 2 else None)
        if show:
            self.shown.append(text)
        if step == STALL:
            await asyncio.Future()
        if step == HANG_UP:
            request.transport.abort()
        return web.json_response(success)

    async def issue_token(self):
        await asyncio.sleep(self.token_delay)
        self.tokens.append(f"access-{len(self.tokens)}-s3cret")
        return self.tokens[-1]

    def is_current(self, token):
        return bool(self.tokens) and token == self.tokens[-1]

    def revoke_token(self):
        self.tokens.append("revoked")


class WhatsApp(Platform):
    name = "whatsapp"
    NUMBER = "200000000000002"

    def settings(self):
        secrets = {"app_secret": "wa-s3cret", "verify_token": "verify-s3cret", "access_token": "graph-s3cret"}
        return {**secrets, "allow_from": ["*"], "api_base": self.origin}

    def item(self, text, id, sender="chat1", at=None, **extra):
        content = extra if "type" in extra else {"type": "text", "text": {"body": text}, **extra}
        item = {
            "from": "15550002222",
            "from_user_id": f"US.{sender}",
            "id": id,
            "timestamp": str(int(at or time.time())),
        }
        return {name: value for name, value in {**item, **content}.items() if value is not None}

    def change(self, number=NUMBER, field="messages", **value):
        return {
            "field": field,
            "value": {"messaging_product": "whatsapp", "metadata": {"phone_number_id": number}, **value},
        }

    def envelope(self, *changes):
        return {"object": "whatsapp_business_account", "entry": [{"id": "100000000000001", "changes": [*changes]}]}

    def event(self, text, id, chat, sender, at, group, **extra):
        item = self.item(text, id, sender if group else chat, at, **({"group_id": chat} if group else {}), **extra)
        return self.envelope(self.change(messages=[item]))

    def recall(self, id):
        return self.message("", type="revoke", revoke={"original_message_id": id})

    def edit(self, id, text):
        edit = {"original_message_id": id, "message": {"type": "text", "text": {"body": text}}}
        return self.message("", type="edit", edit=edit)

    def status(self, status, **fields):
        return self.sign(self.envelope(self.change(statuses=[{"id": "wamid.OUT0=", "status": status, **fields}])))

    def sign(self, event):
        body = event if isinstance(event, bytes) else json.dumps(event).encode()
        signature = hmac.new(b"wa-s3cret", body, hashlib.sha256).hexdigest()
        return Delivery(self.path, body, {"X-Hub-Signature-256": f"sha256={signature}"})

    def routes(self):
        return [
            web.post("/v26.0/{number}/messages", self.send),
            web.get("/v26.0/{media}", self.media),
            web.get("/lookaside/{media}", self.content),
        ]

    def refusal(self, request):
        if request.headers.get("Authorization") != "Bearer graph-s3cret":
            return web.json_response({"error": {"code": 190, "message": "expired"}}, status=401)
        return None

    async def send(self, request):
        body = await request.json()
        if (refusal := self.refusal(request)) is not None:
            return refusal
        if body.get("status") == "read":
            self.calls["typing"].append(body)
            return web.json_response({"success": True})
        text = body["text"]["body"]
        if len(text.encode("utf-16-le")) > 2 * 4096 or not (body.get("to") or body.get("recipient")):
            return web.json_response({"error": {"code": 100, "message": "bad parameter"}}, status=400)
        return await self.respond(request, text, {"messages": [{"id": f"wamid.OUT{len(self.sends)}="}]})

    async def media(self, request):
        id = request.match_info["media"]
        refusal, found = self.refusal(request), self.files.get(id)
        url = found if isinstance(found, str) else f"{self.origin}/lookaside/{id}"
        return web.json_response({"id": id, "url": url}) if refusal is None else refusal

    async def content(self, request):
        refusal = self.refusal(request)
        return web.Response(body=self.files[request.match_info["media"]]) if refusal is None else refusal


class DingTalk(Platform):
    name = "dingtalk"

    def settings(self):
        return {"client_id": "dingexample01", "client_secret": "ding-s3cret", "api_base": self.origin}

    def event(self, text, id, chat, sender, at, group, **extra):
        content = {} if "msgtype" in extra else {"msgtype": "text", "text": {"content": f" {text}" if group else text}}
        event = {
            "msgId": id,
            "createAt": int(at * 1000),
            "conversationId": chat,
            "conversationType": "2" if group else "1",
            "senderId": f"$:LWCP_v1:${sender}==",
            "senderStaffId": sender,
            "senderNick": sender.title(),
            "chatbotUserId": "$:LWCP_v1:$bot",
            "robotCode": "dingexample01",
            "sessionWebhook": f"{self.origin}/robot/sendBySession?session=url-s3cret-{id}",
            "sessionWebhookExpiredTime": int((at + 5400) * 1000),
        }
        return {name: value for name, value in {**event, **content, **extra}.items() if value is not None}

    def sign(self, event, at=None):
        stamp = str(int((at or time.time()) * 1000))
        digest = hmac.new(b"ding-s3cret", f"{stamp}\nding-s3cret".encode(), hashlib.sha256).digest()
        body = event if isinstance(event, bytes) else json.dumps(event).encode()
        return Delivery(self.path, body, {"timestamp": stamp, "sign": base64.b64encode(digest).decode()})

    def routes(self):
        return [
            web.post("/robot/sendBySession", self.by_session),
            web.post("/v1.0/oauth2/accessToken", self.token),
            web.post("/v1.0/robot/{call:.+}", self.open_api),
            web.get("/oss/{code}", self.content),
        ]

    async def by_session(self, request):
        if len(await request.read()) > 20_000:
            return web.json_response({"errcode": 460101, "errmsg": "too long"})
        body = await request.json()
        text = body["text"]["content"] if body["msgtype"] == "text" else body["markdown"]["text"]
        return await self.respond(request, text, {"errcode": 0, "errmsg": "ok"})

    async def token(self, request):
        if await request.json() != {"appKey": "dingexample01", "appSecret": "ding-s3cret"}:
            return web.json_response({"code": "invalidClientIdOrSecret", "message": "no"}, status=400)
        return web.json_response({"accessToken": await self.issue_token(), "expireIn": 7200})

    async def open_api(self, request):
        if not self.is_current(request.headers.get("x-acs-dingtalk-access-token")):
            return web.json_response({"code": "InvalidAuthentication", "message": "no"}, status=400)
        body = await request.json()
        if request.match_info["call"] == "messageFiles/download":
            return web.json_response({"downloadUrl": f"{self.origin}/oss/{body['downloadCode']}?Signature=a%2Bb%3D"})
        if len(body["msgParam"].encode()) > 15_000:
            return web.json_response({"code": "invalidParameter.msgParam.tooLong"}, status=400)
        text = json.loads(body["msgParam"])[{"sampleText": "content", "sampleMarkdown": "text"}[body["msgKey"]]]
        return await self.respond(request, text, {"processQueryKey": "key"})

    async def content(self, request):
        extra = {"Content-Type", "x-acs-dingtalk-access-token"} & {*request.headers}
        if extra or request.rel_url.raw_query_string != "Signature=a%2Bb%3D":
            return web.Response(status=403)
        return web.Response(body=self.files[request.match_info["code"]])


class Feishu(Platform):
    name = "feishu"
    BOT = {"key": "@_user_1", "id": {"open_id": "ou_bot"}, "name": "Assistant"}

    def __init__(self):
        super().__init__()
        self.uuids, self.bot_info_works = set(), True
        self.stored, self.fetches = {}, asyncio.Event()
        self.fetches.set()

    def settings(self):
        secrets = {"app_secret": "lark-s3cret", "verification_token": "token-s3cret", "encrypt_key": "key-s3cret"}
        return {"app_id": "cli_a1", **secrets, "api_base": self.origin}

    def event(self, text, id, chat, sender, at, group, sender_type="user", **extra):
        message = {
            "message_id": id,
            "chat_id": chat,
            "chat_type": "group" if group else "p2p",
            "create_time": str(int(at * 1000)),
            "message_type": "text",
            "content": json.dumps({"text": f"@_user_1 {text}" if group else text}),
            **({"mentions": [self.BOT]} if group else {}),
            **extra,
        }
        sender = {"sender_id": {"open_id": f"ou_{sender}", "union_id": f"on_{sender}"}, "sender_type": sender_type}
        return self.envelope("im.message.receive_v1", {"sender": sender, "message": message})

    def recall(self, id):
        body = {"message_id": id, "chat_id": "chat1", "recall_time": "1790000004000", "recall_type": "message_owner"}
        return self.sign(self.envelope("im.message.recalled_v1", body))

    def edit(self, id, text):
        event = self.event(text, id, "chat1", "ada", time.time(), False)
        return self.sign(self.envelope("im.message.updated_v1", event["event"]))

    def envelope(self, kind, body):
        header = {"event_id": os.urandom(8).hex(), "event_type": kind, "token": "token-s3cret", "app_id": "cli_a1"}
        return {"schema": "2.0", "header": header, "event": body}

    def encrypt(self, event):
        plain, iv = json.dumps(event).encode(), os.urandom(16)
        padding = 16 - len(plain) % 16
        encryptor = Cipher(algorithms.AES(hashlib.sha256(b"key-s3cret").digest()), modes.CBC(iv)).encryptor()
        data = iv + encryptor.update(plain + bytes([padding]) * padding) + encryptor.finalize()
        return json.dumps({"encrypt": base64.b64encode(data).decode()}).encode()

    def sign(self, event):
        body = event if isinstance(event, bytes) else self.encrypt(event)
        stamp, nonce = str(int(time.time())), os.urandom(4).hex()
        signature = hashlib.sha256(f"{stamp}{nonce}key-s3cret".encode() + body).hexdigest()
        headers = {"X-Lark-Request-Timestamp": stamp, "X-Lark-Request-Nonce": nonce, "X-Lark-Signature": signature}
        return Delivery(self.path, body, headers)

    def routes(self):
        return [
            web.post("/open-apis/auth/v3/tenant_access_token/internal", self.token),
            web.route("*", "/open-apis/{call:.+}", self.api),
        ]

    async def token(self, request):
        if await request.json() != {"app_id": "cli_a1", "app_secret": "lark-s3cret"}:
            return web.json_response({"code": 10014, "msg": "app secret invalid"})
        return web.json_response({"code": 0, "tenant_access_token": await self.issue_token(), "expire": 7200})

    async def api(self, request):
        if not self.is_current(request.headers.get("Authorization", "").removeprefix("Bearer ")):
            return web.json_response({"code": 99991663, "msg": "invalid token"}, status=400)
        if request.path == "/open-apis/bot/v3/info":
            return (
                web.json_response({"code": 0, "bot": {"open_id": "ou_bot"}}, status=200)
                if self.bot_info_works
                else web.Response(status=502)
            )
        if "/resources/" in request.path:
            return web.Response(body=self.files[f"{request.query['type']} {request.path.rpartition('/')[2]}"])
        if "/reactions" in request.path:
            self.calls["typing"].append(f"{request.method} {request.path}")
            return web.json_response({"code": 0, "data": {"reaction_id": "r1"}})
        if request.method == "GET":
            await self.fetches.wait()
            items = self.stored.get(request.path.rpartition("/")[2])
            return web.json_response(
                {"code": 0, "data": {"items": items}} if items else {"code": 230050}, status=200 if items else 400
            )
        body = await request.json()
        content = json.loads(body["content"])
        if len(await request.read()) > (150_000 if body["msg_type"] == "text" else 30_000) or len(body["uuid"]) > 50:
            return web.json_response({"code": 230025, "msg": "too long"}, status=400)
        text = content["text"] if body["msg_type"] == "text" else content["zh_cn"]["content"][0][0]["text"]
        new = body["uuid"] not in self.uuids
        if not (self.script and isinstance(self.script[0], tuple)):
            self.uuids.add(body["uuid"])
        return await self.respond(request, text, {"code": 0, "data": {"message_id": "om_out"}}, show=new)


class Web(Platform):
    """A client of the Web channel."""

    name = "web"
    AUTH = {"Authorization": "Bearer web-s3cret"}

    def settings(self):
        return {"token": "web-s3cret"}

    def message(self, text, *, id=None, chat="chat1", sender="ada", group=False, wait=None):
        id = id or f"m{next(_ids)}"
        delivery = self.sign({"session": chat, "text": text, **({"sender": sender} if group else {})})
        delivery.headers |= {"Idempotency-Key": id, **({"Prefer": f"wait={wait}"} if wait else {})}
        delivery.id = id
        return delivery

    def sign(self, event):
        body = event if isinstance(event, bytes) else json.dumps(event).encode()
        return Delivery(self.path, body, {**self.AUTH, "Idempotency-Key": "k"})

    def stream(self, server, chat="chat1", **headers):
        return server.http.get(f"{server.url}{self.path}/events", params={"session": chat}, headers=self.AUTH | headers)

    async def replies(self, server, chat="chat1"):
        async with self.stream(server, chat) as response:
            return [event["data"]["text"] for event in await read_events(response)]


class Visitor:
    """Someone on the chat page, without a browser."""

    def __init__(self, server):
        self.server, self.url, self.streams = server, f"{server.url}/chat/main", []

    async def arrive(self):
        cookies = (await self.server.get("/chat/main")).cookies
        self.headers = {"Cookie": "; ".join(f"{name}={cookie.value}" for name, cookie in cookies.items())}
        return self

    async def say(self, text, **fields):
        headers = self.headers | {"Idempotency-Key": f"m{next(_ids)}"}
        body = json.dumps({"text": text, **fields}, ensure_ascii=False)
        self.last = await self.server.post(Delivery("/chat/main/messages", body.encode(), headers))
        return self.last.status

    async def hold_stream(self):
        response = await self.server.http.get(f"{self.url}/events", headers=self.headers)
        self.streams.append(response)
        return response.status

    def leave(self):
        while self.streams:
            self.streams.pop().close()

    async def replies(self):
        async with self.server.http.get(f"{self.url}/events", headers=self.headers) as response:
            return [event["data"]["text"] for event in await read_events(response) if event["event"] == "reply"]


async def read_events(response: aiohttp.ClientResponse):
    """The events up to the next comment, which the server sends when it has caught up."""
    events = []
    while (block := (await response.content.readuntil(b"\n\n")).decode().strip()) != ":":
        if not block:
            raise aiohttp.ClientPayloadError("the stream ended")
        fields = dict(line.split(": ", 1) for line in block.split("\n"))
        if "data" in fields:
            events.append(fields | {"data": json.loads(fields["data"])})
    return events
