"""The chat page's stream: replies as HTML, the visitor's own messages, decisions, and what the bot is doing."""

import math
import time
from typing import Any
from urllib.parse import quote

from aiohttp import web

from gateway import Arrival, Host, SentReply

from . import files
from .events import END, PAGE, Events, cursor
from .render import Renderer

STOP_BUTTON = "once:stop"
QUOTED = 100  # characters of the message that a notice is about


def describe_message(host: Host, item: Arrival) -> dict[str, Any]:
    """A visitor's own message, as the page shows it."""
    attached = [
        files.for_page(file, f"{quote(host.name)}/messages/{item.seq}/files/{number}")
        for number, file in enumerate(item.message.stored_files)
    ]
    said: dict[str, Any] = {"id": item.message.id, "text": item.message.text, "files": attached}
    said |= {"pressed_stop": True} if item.message.choice == STOP_BUTTON else {}
    return said | {"seq": item.seq, "time": item.time, "duplicates": item.duplicates}


class PageEvents(Events):
    """One page's stream. In the query, `said` is the latest message the page has, and `before` asks for history."""

    def __init__(
        self, host: Host, request: web.Request, session: str, renderer: Renderer, typing: bool, until: float
    ) -> None:
        super().__init__(host, request, session, self._file_of)
        self._said = cursor(request.query.get("said"), END)
        self._before = cursor(request.query.get("before"), END)
        self._sessions = host.sessions
        self._renderer = renderer
        self._typing = typing
        self._until = until
        self._activity: tuple[str, str] | None = None
        self._asking: list[SentReply] = []  # the replies whose buttons still work

    def _file_of(self, reply: SentReply) -> dict[str, object]:
        assert reply.file
        return files.for_page(reply.file, f"{quote(self._host.name)}/files/{reply.id}")

    async def _begin(self) -> None:
        if self._until < math.inf:  # the browser's clock may be wrong, so it is told how long is left
            await self._event("expiry", {"seconds": self._until - time.time()})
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
            state = "unseen" if activity.state == "working" and not self._typing else activity.state
            await self._event("activity", {"state": state, "key": activity.key})

    async def _messages(self) -> None:
        since, before = self._said + 1, END
        while since < before:
            found = await self._sessions.recent(self._session, PAGE, since=since, before=before)
            for item in found:
                await self._event("message", describe_message(self._host, item))
                self._said = max(self._said, item.seq)
            before = found[0].seq if len(found) == PAGE else 0

    async def _draft(self, key: str, text: str) -> dict[str, Any]:
        self._activity = "working", key  # the page takes a draft to mean that, so it must hear when the work ends
        return {"key": key, "text": text, "html": await self._renderer.html(text)}

    async def _reply(self, reply: SentReply) -> dict[str, Any]:
        data = await super()._reply(reply) | {"html": await self._renderer.html(reply.prompt) if reply.prompt else ""}
        data["time"] = reply.time
        if reply.choices:
            self._asking.append(reply)
        if reply.is_notice and reply.key and (about := await self._sessions.progress(reply.key)):
            names = ", ".join(attachment.name for attachment in about.message.attachments)
            data["about"] = "" if about.message.choice == STOP_BUTTON else (about.message.text or names)[:QUOTED]
        return data
