"""Feishu and Lark self-built apps, by HTTP callback or long connection."""

import json
import re
import zlib
from functools import partial
from typing import Any, Literal, Self

from aiohttp import web
from pydantic import model_validator

from gateway import (
    Account,
    Adapter,
    Address,
    Attachment,
    Delivery,
    Destination,
    File,
    Host,
    Mention,
    Message,
    Origin,
    Outcome,
    Rate,
    Reply,
    Retry,
    Secret,
    Secrets,
    Word,
)

from ..names import Names
from ..reaction import react_until_cancelled
from ..readable import file_names
from . import parse, verify
from .api import Api
from .content import Content
from .errors import NotPermitted
from .format import mention, with_fences_at_margin
from .sending import Sending
from .topics import Topics

HOUR = 3600
_ID_TYPES = {"oc_": "chat_id", "ou_": "open_id", "on_": "union_id"}
_BLANK_CARDS = ("[card]", "[interactive]")  # what was fetched has even less than the event
_CUT_DOWN = "\n[the full card could not be fetched]"
_EDITED = "im.message.updated_v1"  # undocumented


class FeishuSettings(Account):
    app_id: Word
    app_secret: Secret
    verification_token: Secrets | None = None
    encrypt_key: Secrets | None = None
    mode: Literal["webhook", "stream"] = "webhook"
    api_base: Origin = "https://open.feishu.cn"
    require_mention: bool = True
    buttons: bool = False  # they need a callback set in the console

    @model_validator(mode="after")
    def _authenticates(self) -> Self:
        if self.mode == "webhook" and not (self.verification_token or self.encrypt_key):
            raise ValueError(
                "nothing would authenticate its webhooks; add verification_token and encrypt_key, or mode: stream"
            )
        return self


class Feishu(Adapter[FeishuSettings]):
    Settings = FeishuSettings
    retry_window = 7.1 * HOUR
    default_ttl = 24 * HOUR
    reply_limit = 20_000  # a post may be 30 KB, and its style tags count for more than their length
    resend_window = HOUR
    rates = (Rate(40, 1), Rate(80, 5), Rate(5, 1, "chat"), Rate(5, 1, "user"))  # 50 a second and 1,000 a minute

    def __init__(self, settings: FeishuSettings, host: Host) -> None:
        super().__init__(settings, host)
        self.streams = settings.mode == "stream"
        self.needs_mention = settings.require_mention
        self._api = Api(host, settings.api_base, settings.app_id, settings.app_secret.get_secret_value())
        self._sending = Sending(self._api)
        self._names = Names(host, self._api.fetch_name, lifetime=24 * HOUR, refusal=NotPermitted)
        self._topics = Topics(host, self._api)

    @property
    def identity(self) -> str:
        return self.settings.app_id

    def verify(self, delivery: Delivery) -> Any:
        return verify.authentic(
            delivery,
            self.settings.verification_token,
            [key.get_secret_value() for key in self.settings.encrypt_key or ()],
        )

    async def parse(self, event: dict[str, Any]) -> list[Message]:
        if event.get("schema") != "2.0":
            self.host.log.warning("skipped", reason="an event of schema 1.0; subscribe to im.message.receive_v1")
            return []
        kind, body = event["header"]["event_type"], event.get("event") or {}
        if kind == "im.message.recalled_v1":
            return [parse.recall(self.host.provider, self.settings.app_id, body)]
        if kind == "card.action.trigger":
            tap = parse.tap(self.host.provider, self.settings.app_id, event["header"], body)
            tap.sender_name = self._names.known(tap.sender)
            return [tap]
        if kind not in ("im.message.receive_v1", _EDITED) or (kind == _EDITED and "sender" not in body):
            return []
        if body["sender"].get("sender_type") != "user":
            return []
        group, mentioned = parse.is_group(body), parse.mentioned(body)
        bot = await self._bot_id() if group and mentioned else None
        edit = f"{body['message'].get('update_time')} {body['message'].get('content')}" if kind == _EDITED else ""
        edit_id = edit and str(zlib.crc32(edit.encode(errors="replace")))
        message = await self.host.walk(
            body, parse.message, self.host.provider, self.settings.app_id, body, bot, edit_id
        )
        if group and self.settings.require_mention and bot not in mentioned:
            self.host.log.debug("skipped", key=message.key, reason="the bot is not mentioned")
            return []
        message.sender_name = self._names.known(message.sender)
        if not message.partial and self._names.is_due(message.sender):
            message.partial = message.lacks_only_names = True
        return [message]

    async def acknowledge(self, delivery: Delivery, admitted: list[tuple[Message, Outcome]]) -> web.Response:
        return web.Response(body=b"{}", content_type="application/json")  # a tap's answer must be JSON

    async def _bot_id(self) -> str | None:
        try:
            return await self._api.bot_id.get()
        except Retry:
            if self.settings.require_mention:
                raise
            return None  # the bot's name stays in the text

    async def complete(self, message: Message) -> None:
        await self._names.learn([message.sender])
        message.sender_name = self._names.known(message.sender) or message.sender_name
        try:
            is_cut_down = message.text and message.route.get("cut_down")
            if is_cut_down:  # marked first, since the fetch may fail or be cancelled
                message.text += _CUT_DOWN
            if is_cut_down or message.text == parse.UNAVAILABLE_FORWARD:
                text = (await self._fetch(message.id)).text
                message.text = message.text if text in _BLANK_CARDS else text
        finally:
            if message.quoted_id and not message.quoted:
                quote = await self._fetch(message.quoted_id)
                files = parse.attachments(message.quoted_id, quote)
                message.quoted = quote.text or file_names(files)
                message.attachments = message.attachments + files

    async def _fetch(self, id: str) -> Content:
        items = await self._api.fetch_message(id)
        return await self.host.walk(items, parse.fetched, id, items)

    async def read_thread(self, message: Message) -> list[Message]:
        return await self._topics.before(message)

    def format(self, text: str) -> str:
        return with_fences_at_margin(text)

    def measure(self, text: str) -> int:
        """A text's size in bytes as JSON inside JSON, plus two for each `<` that may become full-width."""
        size = len(json.dumps(json.dumps(text, ensure_ascii=False), ensure_ascii=False).encode())
        return size + 2 * text.count("<")

    async def send(self, reply: Reply) -> str | None:
        return await self._sending.text(reply)

    def locate(self, address: Address) -> Destination:
        id_type = _ID_TYPES.get(address.id[:3], "chat_id" if address.kind == "chat" else "user_id")
        if (id_type == "chat_id") != (address.kind == "chat") or not re.fullmatch(r"[\w-]+", address.id, re.ASCII):
            raise ValueError(
                f"write {address.channel}:chat:oc_… for a chat, or {address.channel}:user:ou_… for a person"
            )
        return Destination(address, {"id_type": id_type, "id": address.id})

    def in_thread(self, route: dict[str, Any], root: str) -> dict[str, Any]:
        return route | {"message": root, "topic": True}

    def mention(self, person: Mention) -> str:
        return mention(person)

    def check_file(self, file: File) -> None:
        file.check_size(30, "Feishu")

    async def upload(self, file: File, route: dict[str, Any]) -> str:
        return await self._sending.upload(file)

    async def send_file(self, reply: Reply) -> str | None:
        return await self._sending.file(reply)

    async def send_buttons(self, reply: Reply) -> str | None:
        return await self._sending.buttons(reply)

    async def show_decision(self, reply: Reply) -> None:
        await self._sending.decision(reply)

    async def create_preview(self, reply: Reply) -> str:
        return await self._sending.create_preview()

    async def open_preview(self, reply: Reply) -> str | None:
        return await self._sending.open_preview(reply)

    async def update_preview(self, reply: Reply) -> None:
        await self._sending.update_preview(reply)

    async def finish_preview(self, reply: Reply) -> None:
        await self._sending.finish_preview(reply)

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        return await self._api.download(attachment, limit)

    async def show_working(self, message: Message) -> None:
        await react_until_cancelled(self._api.add_reaction(message.id), partial(self._api.remove_reaction, message.id))

    async def listen(self) -> None:
        from .stream import listen  # loads protobuf

        await listen(self.host, self._api)

    async def check(self) -> str:
        if self.streams:  # fetch only the address: a second socket would take some of the events
            await self._api.socket_endpoint()
        return f"bot {await self._api.fetch_bot_id()}"
