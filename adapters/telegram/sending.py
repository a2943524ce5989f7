"""Texts, files, buttons and previews. Telegram has no key for a send, so only a certain refusal is tried again."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from gateway import SHAPE_ERRORS, File, Host, Mention, Never, PlatformError, Reply

from ..markup import parse_to_send
from ..playable import is_opus
from .api import LOOKUP_TIMEOUT, Api
from .content import name_of
from .errors import BadRequest, Migrated, NotModified
from .format import forms, inert, units
from .parse import platform_id

Fields = dict[str, Any]

MAX_TEXT = 4096
MAX_PHOTO = 10 * 2**20
MAX_CALLBACK_DATA = 64  # bytes
MAX_BUTTONS = 100
MAX_LOOKUPS = 10  # of names, for one message
MAX_LABEL = 40  # characters; a phone cuts a longer one short, and two choices could then look the same
_MEDIA = {
    "image/jpeg": "photo",
    "image/png": "photo",
    "image/gif": "animation",
    "video/mp4": "video",
    "audio/mpeg": "audio",
    "audio/mp4": "audio",
}
# For a preview, Telegram would fetch any URL that the agent writes.
_NO_LINK_PREVIEW = {"link_preview_options": {"is_disabled": True}}


class Sending:
    def __init__(self, host: Host, api: Api) -> None:
        self._log = host.log
        self._api = api

    async def text(self, reply: Reply, **more: Any) -> str:
        reply = await self._with_names(reply)
        return await _first_taken(
            await _texts(reply), lambda text: self._post("sendMessage", reply.route, {**text, **more})
        )

    async def _with_names(self, reply: Reply) -> Reply:
        """Look up the people who would be mentioned by a bare number. The numbers stay if the names do not fit."""
        ids = [id for id, name in reply.mentions if id == name and id.isdecimal()][:MAX_LOOKUPS]
        if not ids:
            return reply
        found = await asyncio.gather(*(self._name(reply.route["chat_id"], id) for id in ids))
        # People choose their own names, so only the words are kept.
        names = {id: " ".join(re.findall(r"[^\W_]+", name)) for id, name in zip(ids, found, strict=True)}
        people = [Mention(id, names.get(id) or name) for id, name in reply.mentions]
        fits = units(" ".join(person.name for person in people) + f"\n\n{reply.text}") <= MAX_TEXT
        return replace(reply, mentions=people) if fits else reply

    async def _post(self, method: str, route: Fields, fields: Fields, timeout: float | None = 30) -> str:
        """Show a new message in the route's chat, and return its id."""
        place = _place(route)
        if "reply_to" in route:
            place["reply_parameters"] = {"message_id": route["reply_to"], "allow_sending_without_reply": True}
        try:
            sent = await self._api.call(method, {**place, **fields}, timeout)
        except Migrated as moved:
            self._log.warning("chat_moved", old=route["chat_id"], new=moved.chat_id, advice="change its address")
            place = {"chat_id": moved.chat_id}  # the ids of its messages have changed too
            sent = await self._api.call(method, {**place, **fields}, timeout)
        return platform_id(self._api.bot_id, place["chat_id"], sent["message_id"])

    async def file(self, reply: Reply) -> str:
        """What Telegram will not show as a picture or play still goes as a document."""
        file = reply.content
        assert file
        kinds = dict.fromkeys([_kind_of(file), "document"])
        return await _first_taken(
            [*kinds], lambda kind: self._post(f"send{kind.title()}", reply.route, {kind: file}, timeout=None)
        )

    async def buttons(self, reply: Reply) -> str:
        choices = reply.choices
        if len(choices) > MAX_BUTTONS or any(
            len(choice.label) > MAX_LABEL or len(choice.id.encode()) > MAX_CALLBACK_DATA for choice in choices
        ):
            raise Never("the choices do not fit on Telegram's buttons")
        buttons = [{"text": choice.label, "callback_data": choice.id} for choice in choices]
        fit_one_row = len(choices) <= 2 and all(len(choice.label) <= MAX_LABEL / 3 for choice in choices)
        rows = [buttons] if fit_one_row else [[button] for button in buttons]
        return await self.text(reply, reply_markup={"inline_keyboard": rows})

    async def decision(self, reply: Reply) -> None:
        decided = " · ".join(filter(None, (reply.decision, await self._decider(reply))))
        await self.edit(reply, f"\n\n{inert(decided)}")

    async def _decider(self, reply: Reply) -> str:
        """In a group, the name of whoever decided."""
        chat_id = _shown(reply)["chat_id"]
        return await self._name(chat_id, reply.decided_by) if chat_id < 0 and reply.decided_by else ""

    async def _name(self, chat_id: int, user_id: str) -> str:
        """The name of a chat's member, or their id if Telegram does not give the name."""
        with suppress(PlatformError, *SHAPE_ERRORS):
            who = {"chat_id": chat_id, "user_id": int(user_id)}
            return name_of((await self._api.call("getChatMember", who, LOOKUP_TIMEOUT))["user"])[:40]
        return user_id

    async def open_preview(self, reply: Reply) -> str:
        """An ordinary message that is then edited. Telegram's drafts work only in direct chats."""
        return await self._post("sendMessage", reply.route, {"text": "…"})

    async def edit(self, reply: Reply, ending: str = "") -> None:
        """Replace the text of a message that shows. That also removes its buttons."""
        shown = _shown(reply)
        with suppress(NotModified):
            await _first_taken(
                await _texts(reply, ending), lambda text: self._api.call("editMessageText", {**shown, **text})
            )

    async def typing(self, route: Fields) -> None:
        await self._api.call("sendChatAction", {**_place(route), "action": "typing"})


async def _first_taken(attempts: list[Any], send: Callable[[Any], Awaitable[str]]) -> str:
    for attempt in attempts[:-1]:
        with suppress(BadRequest):
            return await send(attempt)
    return await send(attempts[-1])


async def _texts(reply: Reply, ending: str = "") -> list[Fields]:
    found = forms(reply.text, await parse_to_send(reply.text), reply.mentions, MAX_TEXT - units(ending))
    return [
        {"text": text + ending, **({"entities": entities} if entities else {}), **_NO_LINK_PREVIEW}
        for text, entities in found
    ]


def _place(route: Fields) -> Fields:
    names = {"chat_id": "chat_id", "topic": "message_thread_id", "subscriber": "direct_messages_topic_id"}
    return {theirs: route[ours] for ours, theirs in names.items() if ours in route}


def _shown(reply: Reply) -> dict[str, int]:
    """The message that a reply changes."""
    if not reply.platform_id:
        raise Never("Telegram's answer to the message was lost, so the message cannot be edited", unreachable=True)
    _, chat_id, message_id = reply.platform_id.split(":")
    return {"chat_id": int(chat_id), "message_id": int(message_id)}


def _kind_of(file: File) -> str:
    kind = "voice" if is_opus(file) else _MEDIA.get(file.mime_type, "document")
    return "document" if kind == "photo" and len(file.data) > MAX_PHOTO else kind
