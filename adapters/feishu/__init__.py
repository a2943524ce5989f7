"""Feishu and Lark self-built apps, by HTTP callback or long connection."""

import asyncio
import json
import re
from contextlib import suppress
from typing import Any, Literal, Self

from pydantic import model_validator

from gateway import (
    Account,
    Adapter,
    Attachment,
    Delivery,
    Host,
    Message,
    Origin,
    PlatformError,
    Reply,
    Retry,
    Secret,
    Word,
)

from . import parse, verify
from .api import Api

HOUR = 3600


class FeishuSettings(Account):
    app_id: Word
    app_secret: Secret
    verification_token: Secret | None = None
    encrypt_key: Secret | None = None
    mode: Literal["webhook", "stream"] = "webhook"
    api_base: Origin = "https://open.feishu.cn"
    require_mention: bool = True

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

    def __init__(self, settings: FeishuSettings, host: Host) -> None:
        super().__init__(settings, host)
        self.streams = settings.mode == "stream"
        self.needs_mention = settings.require_mention
        self._api = Api(host, settings.api_base, settings.app_id, settings.app_secret.get_secret_value())

    @property
    def identity(self) -> str:
        return self.settings.app_id

    def verify(self, delivery: Delivery) -> Any:
        return verify.authentic(delivery, self.settings.verification_token, self.settings.encrypt_key)

    async def parse(self, event: dict[str, Any]) -> list[Message]:
        if event.get("schema") != "2.0":
            self.host.log.warning("skipped", reason="an event of schema 1.0; subscribe to im.message.receive_v1")
            return []
        if event["header"]["event_type"] != "im.message.receive_v1":
            return []
        body = event["event"]
        if body["sender"].get("sender_type") != "user":
            return []
        group, mentioned = parse.is_group(body), parse.mentioned(body)
        bot = await self._bot_id() if group and mentioned else None
        message = parse.message(self.host.provider, self.settings.app_id, body, bot)
        if group and self.settings.require_mention and bot not in mentioned:
            self.host.log.debug("skipped", key=message.key, reason="the bot is not mentioned")
            return []
        return [message]

    async def _bot_id(self) -> str | None:
        try:
            return await self._api.bot_id()
        except Retry:
            if self.settings.require_mention:
                raise
            return None  # the bot's name stays in the text

    def format(self, text: str) -> str:
        """Feishu has no escape for a mention, so it is broken with a full-width character."""
        return re.sub(r"<(?=at|\s+at\b)", "＜", text, flags=re.IGNORECASE).replace("@_all", "＠_all")

    def measure(self, text: str) -> int:
        return len(json.dumps(json.dumps(text, ensure_ascii=False), ensure_ascii=False).encode())  # JSON inside JSON

    async def send(self, reply: Reply) -> str | None:
        return await self._api.send(reply)

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        return await self._api.download(attachment, limit)

    async def show_working(self, message: Message) -> None:
        adding = asyncio.create_task(self._api.add_reaction(message.id))
        try:
            await asyncio.Future()
        finally:
            with suppress(PlatformError):
                await self._api.remove_reaction(message.id, await adding)

    async def listen(self) -> None:
        from .stream import listen  # loads protobuf

        await listen(self.host, self._api)

    async def check(self) -> str:
        return f"bot {await self._api.fetch_bot_id()}"
