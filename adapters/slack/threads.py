"""What was said in a thread before a message."""

import asyncio
from typing import Any

from msgspec.structs import replace

from gateway import SHAPE_ERRORS, Host, Message, PlatformError, Retry

from . import content
from .api import Api
from .ids import message_id
from .names import name_in

LATEST = 50
PAGE_SIZE = 200
MAX_PAGES = 10
TIMEOUT = 5


async def before(host: Host, api: Api, message: Message) -> list[Message]:
    """The root and the latest replies, with a count of older ones, and a marker if later ones are missing."""
    items, is_whole = await _fetch(api, message)
    root = [items.pop(message.thread)] if message.thread in items else []
    replies = [*items.values()]
    kept = root + replies[-LATEST:]
    said = await host.walk(kept, lambda: [_said(message, item) for item in kept])
    if replies:
        said[len(root)].omitted_before = max(0, len(replies) - LATEST)
    return said if is_whole else [*said, _marker(message, "later", "[later replies could not be fetched]")]


async def _fetch(api: Api, message: Message) -> tuple[dict[str, dict[str, Any]], bool]:
    """The messages by `ts`, and whether that is all. Slack pages from the oldest, and may repeat the root."""
    items: dict[str, dict[str, Any]] = {}
    until = message.sent_at or float("inf")
    query: dict[str, str | int] = {"channel": message.session_key, "ts": message.thread, "limit": PAGE_SIZE}
    try:
        async with asyncio.timeout(TIMEOUT):
            for _ in range(MAX_PAGES):
                page = await api.call("conversations.replies", **query)
                earlier = {item["ts"]: item for item in page["messages"] if float(item["ts"]) < until}
                items |= earlier
                query["cursor"] = (page.get("response_metadata") or {}).get("next_cursor") or ""
                if not query["cursor"] or any(item["ts"] not in earlier for item in page["messages"]):
                    return items, True
    except TimeoutError:
        if not items:
            raise Retry("Slack did not give the thread in time") from None
    except PlatformError:
        if not items:
            raise
    return items, False


def _said(message: Message, item: dict[str, Any]) -> Message:
    said = _blank(message, message_id(message.session_key, item["ts"]))
    said.sender, said.sent_at = item.get("user") or item.get("bot_id") or "", float(item["ts"])
    try:
        said.sender_name, said.text, said.attachments = name_in(item), content.as_quote(item), content.files(item)
        said.edited_at = float(item["edited"]["ts"]) if item.get("edited") else None
    except SHAPE_ERRORS:
        said.text = "[a message that could not be read]"
    return said


def _marker(message: Message, name: str, text: str) -> Message:
    return replace(_blank(message, f"{message.thread_root}#{name}"), text=text)


def _blank(message: Message, id: str) -> Message:
    return Message(
        provider=message.provider,
        account_id=message.account_id,
        session_key=message.session_key,
        id=id,
        group=message.group,
        thread=message.thread,
    )
