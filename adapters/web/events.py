"""A session's replies as server-sent events."""

import json
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aiohttp import web

from gateway import Host, Rejected, SentReply, StoreUnavailable

from .streaming import write

KEEP_ALIVE = 5
BEATS_BETWEEN_READS = 3  # in case a change was not announced
PAGE = 10  # replies held in memory for each stream
END = 2**53
_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}


def cursor(text: str | None, default: int = 0) -> int:
    if text and not (text.isdecimal() and len(text) < 19):
        raise Rejected("Last-Event-ID must be the id of an event", 400)
    return int(text or default)


class Events:
    _until = math.inf  # when the reader's proof of who they are runs out

    def __init__(
        self, host: Host, request: web.Request, session: str, describe_file: Callable[[SentReply], object]
    ) -> None:
        self._after = cursor(request.headers.get("Last-Event-ID") or request.query.get("after"))
        self._host = host
        self._request = request
        self._session = session
        self._describe_file = describe_file
        self._response = web.StreamResponse(headers=_HEADERS)

    async def stream(self) -> web.StreamResponse:
        sessions, session = self._host.sessions, self._session
        # The client reconnects by itself, and resumes where it was.
        with sessions.watch(session) as wakeup, suppress(ConnectionError, StoreUnavailable):
            await self._response.prepare(self._request)
            await self._write("retry: 1000\n\n")
            await self._begin()
            while not self._host.closing and time.time() < self._until:
                draft, wakeup.draft = wakeup.draft, None
                key, _, text = (draft or "").partition("\n")
                if draft and await sessions.activity(session) == ("working", key):  # drop a draft whose run is over
                    await self._event("preview", await self._draft(key, text))
                if wakeup.topics or not draft:
                    wakeup.topics.clear()
                    await self._catch_up()
                for _ in range(BEATS_BETWEEN_READS):
                    await self._write(":\n\n")
                    await wakeup.wait(KEEP_ALIVE)
                    if wakeup.topics or wakeup.draft or time.time() >= self._until:
                        break
        return self._response

    async def _begin(self) -> None:
        pass

    async def _catch_up(self, before: int = END) -> None:
        while not self._host.closing:
            replies = await self._host.sessions.replies(self._session, self._after, PAGE)
            for reply in replies:
                if reply.seq >= before:
                    return
                await self._event("reply", await self._reply(reply), f"id: {reply.seq}\n")
                self._after = reply.seq
            if len(replies) < PAGE:
                return

    async def _draft(self, key: str, text: str) -> dict[str, Any]:
        return {"text": text}

    async def _reply(self, reply: SentReply) -> dict[str, Any]:
        data: dict[str, Any] = {"key": reply.key, "text": reply.text}
        if reply.file:
            data["file"] = self._describe_file(reply)
        if reply.choices:
            data["choices"] = [{"id": choice.id, "label": choice.label} for choice in reply.choices]
        return data

    async def _event(self, name: str, data: object, head: str = "") -> None:
        await self._write(f"{head}event: {name}\ndata: {json.dumps(data)}\n\n")

    async def _write(self, text: str) -> None:
        await write(self._request, self._response, text)
