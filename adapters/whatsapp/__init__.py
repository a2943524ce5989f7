"""WhatsApp Cloud API. One account is one Meta app, and serves all of the app's numbers."""

import asyncio
import hmac
from collections.abc import Iterator
from typing import Annotated, Any

from aiohttp import web
from pydantic import Field

from gateway import (
    SHAPE_ERRORS,
    Account,
    Adapter,
    Attachment,
    Delivery,
    Host,
    Message,
    Origin,
    Receipt,
    Rejected,
    Reply,
    Secret,
    Senders,
    same_secret,
)

from . import parse
from .api import Api
from .format import to_whatsapp

DAY = 86400


class WhatsAppSettings(Account):
    app_secret: Secret
    verify_token: Secret
    access_token: Secret
    allow_from: Senders = Field()  # required: anyone can write to a number
    api_base: Origin = "https://graph.facebook.com"
    api_version: Annotated[str, Field(pattern=r"^v\d+\.\d+$")] = "v26.0"


class WhatsApp(Adapter[WhatsAppSettings]):
    Settings = WhatsAppSettings
    retry_window = 7 * DAY
    default_ttl = 8 * DAY
    reply_limit = 4096

    def __init__(self, settings: WhatsAppSettings, host: Host) -> None:
        super().__init__(settings, host)
        self._mac = hmac.new(settings.app_secret.get_secret_value().encode(), digestmod="sha256")
        self._api = Api(host, settings.api_base, settings.api_version, settings.access_token.get_secret_value())

    def verify(self, delivery: Delivery) -> Any:
        if delivery.method == "GET":
            query = delivery.query
            if query.get("hub.mode") != "subscribe" or not same_secret(
                query.get("hub.verify_token"), self.settings.verify_token
            ):
                raise Rejected("wrong verify token")
            return web.Response(text=query.get("hub.challenge", ""), headers={"X-Content-Type-Options": "nosniff"})
        mac = self._mac.copy()
        mac.update(delivery.body)
        if not same_secret(delivery.headers.get("X-Hub-Signature-256"), f"sha256={mac.hexdigest()}"):
            raise Rejected("wrong signature")
        return delivery.json()

    async def parse(self, event: dict[str, Any]) -> list[Message | Receipt]:
        return [*self._each(event["entry"], self._entry)]

    def _each(self, items: Any, read: Any, *context: Any) -> Iterator[Message | Receipt]:
        """At every level of a batch, an item that cannot be read leaves its neighbours alone."""
        for item in items if isinstance(items, list) else [items]:
            try:
                yield from read(item, *context)
            except SHAPE_ERRORS as error:
                yield self.unreadable(item, error)

    def _entry(self, entry: dict[str, Any]) -> Iterator[Message | Receipt]:
        return self._each(entry["changes"], self._change)

    def _change(self, change: dict[str, Any]) -> Iterator[Message | Receipt]:
        if change["field"] != "messages":  # a history sync, too, has `messages` in its value
            return
        value = change["value"]
        yield from self._each(value.get("messages") or [], self._message, value)
        yield from self._each(value.get("statuses") or [], parse.receipts)
        for error in value.get("errors") or ():
            self.host.log.warning("platform_error", code=error.get("code"), title=error.get("title"))

    def _message(self, item: dict[str, Any], value: dict[str, Any]) -> Iterator[Message]:
        if item.get("type") in parse.SILENT_TYPES:
            self.host.log.info("skipped", type=item["type"], message_id=item.get("id"))
        else:
            yield parse.message(self.host.provider, item, value)

    def format(self, text: str) -> str:
        return to_whatsapp(text)

    def measure(self, text: str) -> int:
        return len(text.encode("utf-16-le")) // 2  # Meta does not say what a character is; this is the most it can be

    async def send(self, reply: Reply) -> str | None:
        return await self._api.send(reply)

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        return await self._api.download(attachment.ref, limit)

    async def show_working(self, message: Message) -> None:
        while True:
            await self._api.show_typing(message)
            await asyncio.sleep(20)  # the indicator lasts 25 s

    async def check(self) -> str:
        return await self._api.check()
