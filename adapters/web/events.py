"""A session's replies as server-sent events."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from aiohttp import web

from gateway import Host, Rejected, SentReply, StoreUnavailable

from .streaming import write

KEEP_ALIVE = 15
PAGE = 10  # replies held in memory for each stream
_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class Events:
    def __init__(
        self,
        host: Host,
        request: web.Request,
        session: str,
        describe_file: Callable[[SentReply], object],
        *,
        render: Callable[[str], Awaitable[str]] | None = None,
        working: bool = False,
    ) -> None:
        cursor = request.headers.get("Last-Event-ID") or request.query.get("after") or "0"
        if not (cursor.isdecimal() and len(cursor) < 19):
            raise Rejected("Last-Event-ID must be the id of an event", 400)
        self._after = int(cursor)
        self._host = host
        self._request = request
        self._session = session
        self._describe_file = describe_file
        self._render = render
        self._tells_working = working
        self._response = web.StreamResponse(headers=_HEADERS)
        self._asking: list[SentReply] = []  # whose buttons are live

    async def stream(self) -> web.StreamResponse:
        sessions, session, was_working = self._host.sessions, self._session, None
        # The client reconnects by itself, and resumes where it was.
        with sessions.watch(session) as wakeup, suppress(ConnectionError, StoreUnavailable):
            await self._response.prepare(self._request)
            await self._write("retry: 1000\n\n")
            self._asking = await sessions.with_buttons(session, self._after) if self._after else []
            while not self._host.closing:
                draft, wakeup.draft = wakeup.draft, None
                if draft and await sessions.is_working(session):
                    await self._event("preview", {"text": draft} | await self._html(draft))
                working = self._tells_working and await sessions.is_working(session)
                replies = await sessions.replies(session, self._after, PAGE)
                for reply in replies:
                    await self._reply(reply)
                await self._decisions()
                if self._tells_working and working != was_working:
                    await self._event("working", was_working := working)
                if len(replies) < PAGE:
                    await self._write(":\n\n")
                    await wakeup.wait(KEEP_ALIVE)
        return self._response

    async def _reply(self, reply: SentReply) -> None:
        data: dict[str, Any] = {"key": reply.key, "text": reply.text} | await self._html(reply.prompt)
        if reply.file:
            data["file"] = self._describe_file(reply)
        if reply.choices:
            data["choices"] = [{"id": choice.id, "label": choice.label} for choice in reply.choices]
            self._asking.append(reply)
        await self._event("reply", data, f"id: {reply.seq}\n")
        self._after = reply.seq

    async def _decisions(self) -> None:
        decided = await self._host.sessions.decisions(self._asking) if self._asking and self._render else {}
        self._asking = [reply for reply in self._asking if reply.seq not in decided and self._render]
        for seq, text in decided.items():
            await self._event("decision", {"seq": seq, "text": text})

    async def _html(self, text: str) -> dict[str, str]:
        return {"html": await self._render(text) if text else ""} if self._render else {}

    async def _event(self, name: str, data: object, head: str = "") -> None:
        await self._write(f"{head}event: {name}\ndata: {json.dumps(data)}\n\n")

    async def _write(self, text: str) -> None:
        await write(self._request, self._response, text)
