"""The chat page's stream: replies as HTML, the visitor's own messages, decisions, and what the bot is doing."""

from functools import partial
from typing import Any
from urllib.parse import quote

from aiohttp import web

from gateway import Host, SentReply

from . import files
from .events import END, PAGE, Events, cursor
from .render import Renderer

QUOTED = 100  # characters of the message that a notice is about


class PageEvents(Events):
    """`said` is the latest message that the page has. With `before`, it is reading an earlier part of the chat."""

    def __init__(self, host: Host, request: web.Request, session: str, renderer: Renderer, typing: bool) -> None:
        super().__init__(host, request, session, partial(files.describe, base=quote(host.name)))  # relative to the page
        self._said = cursor(request.query.get("said"), END)
        self._before = cursor(request.query.get("before"), END)
        self._sessions = host.sessions
        self._renderer = renderer
        self._typing = typing
        self._activity: str | None = None
        self._asking: list[SentReply] = []  # whose buttons are live

    async def _begin(self) -> None:
        self._asking = await self._sessions.with_buttons(self._session, self._after) if self._after else []

    async def _catch_up(self, before: int = END) -> None:
        activity = await self._sessions.activity(self._session)
        await self._messages()
        await super()._catch_up(self._before)
        decided = await self._sessions.decisions(self._asking) if self._asking else {}
        self._asking = [reply for reply in self._asking if reply.seq not in decided]
        for seq, text in decided.items():
            await self._event("decision", {"seq": seq, "text": text})
        if activity != self._activity:
            self._activity = activity
            await self._event("activity", "unseen" if activity == "working" and not self._typing else activity)

    async def _messages(self) -> None:
        since, before = self._said + 1, END
        while since < before:
            found = await self._sessions.recent(self._session, PAGE, since=since, before=before)
            for item in found:
                await self._event("message", {"seq": item.seq, "id": item.message.id, "text": item.message.text})
                self._said = max(self._said, item.seq)
            before = found[0].seq if len(found) == PAGE else 0

    async def _draft(self, text: str) -> dict[str, Any]:
        return {"text": text, "html": await self._renderer.html(text)}

    async def _reply(self, reply: SentReply) -> dict[str, Any]:
        data = await super()._reply(reply) | {"html": await self._renderer.html(reply.prompt) if reply.prompt else ""}
        if reply.choices:
            self._asking.append(reply)
        if reply.is_notice and reply.key and (about := await self._sessions.progress(reply.key)):
            data["about"] = about.message.text[:QUOTED]
        return data
