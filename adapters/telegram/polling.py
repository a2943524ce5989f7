"""Long polling. Asking for an offset makes Telegram forget every update below it, so each is stored first."""

import asyncio
from collections import defaultdict
from typing import Any

from gateway import SHAPE_ERRORS, Host, Never, Retry

from .api import Api
from .errors import BadToken

WAIT = 25  # seconds for which Telegram holds a request while there is no update
UPDATES = ["message", "edited_message", "callback_query"]  # without these, another program's last choice would hold


async def poll(host: Host, api: Api) -> None:
    """No offset is stored: without one, Telegram repeats what it still has, and the keys catch the duplicates."""
    updates = await _fetch(api, {"timeout": 0})  # it returns at once, and so shows that polling works
    host.connected()
    while True:
        refused = await _store(host, api, updates)
        if ids := _ids(refused):
            await _fetch(api, {"timeout": 0, "offset": min(ids)})  # confirms the updates before it
        if refused:
            raise Retry("an update could not be stored; Telegram keeps it, and it will be fetched again")
        if updates and not _ids(updates):
            raise Retry("Telegram's updates have no update_id, so they cannot be confirmed")
        # Ids start anew after a quiet week, so an offset is used only for the batch that it comes from.
        offset = {"offset": _ids(updates)[-1] + 1} if updates else {}
        updates = await _fetch(api, {"timeout": WAIT, **offset})


def _ids(updates: list[Any]) -> list[int]:
    return [one["update_id"] for one in updates if isinstance(one, dict) and isinstance(one.get("update_id"), int)]


def _chat_of(update: Any) -> str:
    """Empty for an update that names no chat, or that is unreadable."""
    try:
        item = update.get("message") or update.get("edited_message") or update["callback_query"]["message"]
        return str(item["chat"]["id"])
    except SHAPE_ERRORS:
        return ""


async def _store(host: Host, api: Api, updates: list[Any]) -> list[Any]:
    """Store a batch, its chats side by side, and return the updates that could not be stored."""
    chats = defaultdict(list)
    for update in updates:
        chats[_chat_of(update)].append(update)
    refused = await asyncio.gather(*(_store_chat(host, api, chat) for chat in chats.values()))
    return [update for chat in refused for update in chat]


async def _store_chat(host: Host, api: Api, updates: list[Any]) -> list[Any]:
    """Store one chat's updates one by one, since an album's item is read in the light of those stored before it.

    A refused message holds up the later messages, to keep their order. It holds up no tap: Telegram keeps a tap for
    only 150 s, and the tap may be what frees room in a full backlog.
    """
    refused: list[Any] = []
    taps = []
    for update in updates:
        tap = isinstance(update, dict) and update.get("callback_query")
        if (refused and not tap) or not await host.receive(update):
            refused.append(update)
        elif tap:
            taps.append(tap)
    await asyncio.gather(*map(api.confirm_tap, taps))
    return refused


async def _fetch(api: Api, fields: dict[str, Any]) -> list[Any]:
    try:
        return await api.updates({**fields, "allowed_updates": UPDATES}, WAIT + 10)
    except BadToken as error:
        raise Never(str(error)) from None
    except Retry as error:
        await asyncio.sleep(error.after)
        raise
