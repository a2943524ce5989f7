import asyncio
import itertools
import time
from collections import defaultdict
from dataclasses import dataclass

from aiohttp import web

from ..waiting import until

ids = itertools.count(1)
HANG_UP = "take it, then cut the connection"
STALL = "take it, then never answer"


@dataclass
class Delivery:
    path: str
    body: bytes
    headers: dict
    id: str = ""


class Shown(str):
    """A message's text, and what else shows with it."""

    id = to = thread = decision = ""
    data, buttons, spinning = None, {}, False  # a file's bytes; each label's payload; a card's state

    def but(self, text=None, **changes):
        changed = Shown(self if text is None else text)
        vars(changed).update(vars(self), **changes)
        return changed


class Platform:
    """`shown` is what the people in the chats see. `script` holds the answers to the next sends."""

    name: str

    def __init__(self):
        self.origin = ""
        self.path = f"/webhooks/{self.name}/main"
        self.shown, self.sends, self.script, self.calls = [], [], [], defaultdict(list)
        self.tokens, self.token_delay, self.send_delay = [], 0, 0
        self.files, self.down = {}, False
        self.uploads, self.faults, self.frames = {}, {}, []  # `faults`: by a piece of the path, its next answers
        self.gates = {}  # by a piece of the path, the event that its calls wait for

    @web.middleware
    async def outage(self, request, handler):
        for piece, gate in [*self.gates.items()]:
            if piece in request.path:
                self.calls["at a gate"].append(request.path)
                await gate.wait()
        if fault := next(
            (answers for piece, answers in self.faults.items() if piece in request.path and answers), None
        ):
            status, body = fault.pop(0)
            return web.json_response(body, status=status)
        if not self.down:
            return await handler(request)
        self.calls["while down"].append(request.path)
        return web.Response(status=503)

    def routes(self):
        return []

    def message(self, text, *, id=None, chat="chat1", sender="ada", at=None, group=False, **extra):
        id = id or f"m{next(ids)}"
        delivery = self.sign(self.event(text, id, chat, sender, at or time.time(), group, **extra))
        delivery.id = id
        return delivery

    async def replies(self, server, chat="chat1"):
        return self.shown

    def redraw(self, id, text=None, **changes):
        (index,) = [index for index, shown in enumerate(self.shown) if shown.id == id]
        self.shown[index] = self.shown[index].but(text, **changes)

    async def take_upload(self, request, field):
        form = await request.post()
        self.uploads[key := f"key{len(self.uploads)}"] = Shown(f"[{form[field].filename}]").but(
            data=form[field].file.read()
        )
        return key, form

    async def sees(self, count):
        await until(lambda: len(self.shown) >= count)
        return self.shown

    async def respond(self, request, text, success, show=True, **more):
        self.sends.append({"path": request.path_qs, **await request.json()})
        await asyncio.sleep(self.send_delay)
        step = self.script.pop(0) if self.script else None
        if isinstance(step, asyncio.Future):  # the test decides later
            step = await step
        if isinstance(step, tuple):
            return web.json_response(step[1], status=step[0], headers=step[2] if len(step) > 2 else None)
        if show:
            self.shown.append((text if isinstance(text, Shown) else Shown(text)).but(**more))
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
