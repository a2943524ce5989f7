import io
import json
import time

import aiohttp
import jwt

from .base import Delivery, Platform, Shown, ids

IDENTITY_SECRET = "s3cret-0123456789abcdefghijklmnopqrstuvwxyz"


def identity_token(sub, life=600, secret=IDENTITY_SECRET, **claims):
    """What a company's site signs for a customer."""
    return jwt.encode({"sub": sub, "exp": time.time() + life, **claims}, secret, "HS256")


class Web(Platform):
    """A client of the Web channel."""

    name = "web"
    AUTH = {"Authorization": "Bearer web-s3cret"}

    def settings(self):
        return {"token": "web-s3cret"}

    def message(self, text, *, id=None, chat="chat1", sender="ada", group=False, wait=None, **more):
        id = id or f"m{next(ids)}"
        delivery = self.sign({"session": chat, "text": text, **({"sender": sender} if group else {}), **more})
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
            events = [event["data"] for event in await read_events(response) if event["event"] == "reply"]
        return [await self.read(server, data) for data in events]

    async def read(self, server, data):
        if file := data.get("file"):
            async with server.http.get(server.url + file["url"], headers=self.AUTH) as response:
                return Shown(f"[{file['name']}]").but(data=await response.read())
        return Shown(data["text"]).but(buttons={choice["label"]: choice["id"] for choice in data.get("choices", ())})

    def tap(self, shown, label, **fields):
        return self.message(label, choice=shown.buttons[label], **fields)

    async def approve(self, server, chat="chat1"):
        """Tap Yes, which is the first button in any language, on the chat's latest question."""
        *_, question = (shown for shown in await self.replies(server, chat) if shown.buttons)
        return await server.deliver(self.tap(question, next(iter(question.buttons)), chat=chat))

    def address(self, chat="chat1"):
        return f"web/main:chat:{chat}"


class Visitor:
    """Someone on the chat page, without a browser."""

    def __init__(self, server):
        self.server, self.url, self.streams = server, f"{server.url}/chat/main", []

    async def arrive(self):
        cookies = (await self.server.get("/chat/main")).cookies
        self.headers = {"Cookie": "; ".join(f"{name}={cookie.value}" for name, cookie in cookies.items())}
        return self

    def sign_in(self, token):
        self.headers = {"Authorization": f"Bearer {token}"}
        return self

    async def say(self, text, **fields):
        headers = self.headers | {"Idempotency-Key": f"m{next(ids)}"}
        body = json.dumps({"text": text, **fields}, ensure_ascii=False)
        self.last = await self.server.post(Delivery("/chat/main/messages", body.encode(), headers))
        return self.last.status

    async def attach(self, text, files, id=None):
        """`files` maps each name to its bytes. Every part claims to be a picture, as a browser's word may."""
        form = aiohttp.FormData({"message": json.dumps({"text": text, "files": [*files]})})
        for data in files.values():
            form.add_field("file", io.BytesIO(data), filename="blob", content_type="image/png")
        headers = self.headers | {"Idempotency-Key": id or f"m{next(ids)}"}
        async with self.server.http.post(f"{self.url}/messages", data=form, headers=headers) as self.last:
            await self.last.read()
        return self.last.status

    async def history(self):
        return await (await self.server.get("/chat/main/messages", headers=self.headers)).json()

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
