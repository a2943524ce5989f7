"""Reads what was said in a topic before a message."""

import time
from contextlib import suppress
from typing import Any

from gateway import Host, Message, PlatformError

from . import parse
from .api import Api
from .errors import NotPermitted

MAX_MESSAGES = 50
MAX_PAGES = 3  # the newest pages can hold only what came after a message that has waited
MAX_FORWARDS = 3  # each takes a call of its own
PAUSE_IF_REFUSED = 600


class Topics:
    def __init__(self, host: Host, api: Api) -> None:
        self._host = host
        self._api = api
        self._paused_until = {True: 0.0, False: 0.0}  # by `Message.group`, since groups need a further permission

    async def before(self, message: Message) -> list[Message]:
        if not message.route.get("topic") or message.id == message.thread_root:
            return []
        if time.monotonic() < self._paused_until[message.group]:
            raise NotPermitted("the app lacks the permission to read topics")
        try:
            items = await self._latest(message)
        except NotPermitted:
            self._paused_until[message.group] = time.monotonic() + PAUSE_IF_REFUSED
            raise
        # As `fetch_message` gives them: a message, and then its descendants if it is a forward.
        families = {item["message_id"]: [item] for item in items}
        forwards = [item["message_id"] for item in items if item.get("msg_type") == "merge_forward"]
        if (root := message.thread_root) and root not in families:
            families = {
                root: await self._fetch(root) or [{"msg_type": "a message that could not be fetched"}]
            } | families
        for id in forwards[-MAX_FORWARDS:]:
            families[id] = await self._fetch(id) or families[id]
        return await self._host.walk(families, parse.earlier, message, families)

    async def _latest(self, message: Message) -> list[dict[str, Any]]:
        """The latest items before the message, oldest first."""
        items: list[dict[str, Any]] = []
        token = ""
        for _ in range(MAX_PAGES):
            page, token = await self._api.list_topic(message.thread, token)
            for item in page:
                if item["message_id"] == message.id:
                    items.clear()  # those came after it, even if in the same millisecond
                elif not message.sent_at or (parse.date_of(item) or 0) <= message.sent_at:
                    items.append(item)
            if not token or len(items) >= MAX_MESSAGES - 1:  # the message itself takes a place on its page
                break
        return items[:MAX_MESSAGES][::-1]

    async def _fetch(self, id: str) -> list[dict[str, Any]]:
        with suppress(PlatformError):
            return await self._api.fetch_message(id)
        return []
