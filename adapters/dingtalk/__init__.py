"""DingTalk application robots, by HTTP callback or Stream."""

import base64
import hmac
import json
import time
from typing import Any, Literal

from aiohttp import web

from gateway import (
    SHAPE_ERRORS,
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
    Rate,
    Rejected,
    Reply,
    Secrets,
    Word,
    same_secret,
)

from . import media, mentions, parse, stream
from .api import Api
from .card_requests import FLOW_VARIABLE, SHARED_TEMPLATE
from .cards import Cards

SKEW = 3600


class DingTalkSettings(Account):
    client_id: Word
    client_secret: Secrets
    mode: Literal["webhook", "stream"] = "webhook"
    api_base: Origin = "https://api.dingtalk.com"
    buttons: bool = False
    card_template: Word = SHARED_TEMPLATE
    card_variable: Word = FLOW_VARIABLE


def sign(timestamp: str, secret: str) -> str:
    return base64.b64encode(hmac.digest(secret.encode(), f"{timestamp}\n{secret}".encode(), "sha256")).decode()


class DingTalk(Adapter[DingTalkSettings]):
    Settings = DingTalkSettings
    retry_window = SKEW  # DingTalk documents no window, but a captured request verifies for this long
    default_ttl = 24 * 3600
    reply_limit = 3500
    needs_mention = True
    rates = (Rate(18, 1), Rate(20, 60, "chat"))

    def __init__(self, settings: DingTalkSettings, host: Host) -> None:
        super().__init__(settings, host)
        self.streams = settings.mode == "stream"
        self._secrets = [secret.get_secret_value() for secret in settings.client_secret]
        self._api = Api(host, settings.api_base, settings.client_id, self._secrets)
        self._cards = Cards(self._api, settings.card_template, settings.card_variable)

    @property
    def identity(self) -> str:
        return self.settings.client_id

    def verify(self, delivery: Delivery) -> Any:
        """Check the signature. It covers only the timestamp, so a URL in the body is never sent a credential."""
        if "sign" not in delivery.headers and delivery.body.strip() in (b"", b"{}"):
            return web.Response()  # the console tries the URL when it is saved
        timestamp = delivery.headers.get("timestamp", "")
        if not (
            timestamp.isascii()
            and timestamp.isdecimal()
            and same_secret(delivery.headers.get("sign"), [sign(timestamp, secret) for secret in self._secrets])
        ):
            raise Rejected("wrong signature")
        if abs(time.time() - float(timestamp) / 1000) > SKEW:
            raise Rejected("the timestamp is more than an hour from this machine's clock")
        delivery.bind_signature(delivery.headers["sign"], lasts=2 * SKEW)  # its timestamp may be an hour ahead
        return delivery.json()

    async def parse(self, event: dict[str, Any]) -> list[Message]:
        if event.get("senderId") and event["senderId"] == event.get("chatbotUserId"):
            return []
        # the reply URL is a credential
        raw = {name: value for name, value in event.items() if name != "sessionWebhook"}
        try:
            account = self.host.provider, self.settings.client_id
            return [await self.host.walk(raw, parse.message, *account, raw, event.get("sessionWebhook"))]
        except SHAPE_ERRORS as error:
            known = {"session_key": event.get("conversationId"), "id": event.get("msgId")}
            return [self.unreadable(raw, error, account_id=self.settings.client_id, **known)]

    def measure(self, text: str) -> int:
        """A text's size: its characters, or a quarter of its JSON bytes if that is more.

        The OpenAPI takes 15,000 bytes. Each line break may gain two spaces in Markdown.
        """
        return max(len(text), len(json.dumps(text, ensure_ascii=False).encode()) // 4) + 2 * text.count("\n")

    async def send(self, reply: Reply) -> str | None:
        return await self._api.send(reply)

    def locate(self, address: Address) -> Destination:
        if " " in address.id or address.id.startswith("$:"):
            raise ValueError(
                f"write {address.channel}:chat:CONVERSATION_ID for a group, or {address.channel}:user:STAFF_ID; "
                "someone without a staff id can only be answered"
            )
        group, user = (address.id, None) if address.kind == "chat" else (None, address.id)
        return Destination(address, {"url": "", "robot": self.settings.client_id, "group": group, "user": user})

    def mention(self, person: Mention) -> str:
        """The longest form that a mention can take, so that enough room is left for it."""
        return mentions.in_card(person)

    def check_file(self, file: File) -> None:
        file.check_size(20, "DingTalk")

    async def upload(self, file: File, route: dict[str, Any]) -> str:
        return await media.upload(self._api, file)

    async def send_file(self, reply: Reply) -> str | None:
        return await media.send(self._api, reply)

    async def send_buttons(self, reply: Reply) -> str | None:
        return await self._api.send_buttons(reply)

    async def open_preview(self, reply: Reply) -> str | None:
        return await self._cards.open(reply)

    async def update_preview(self, reply: Reply) -> None:
        await self._cards.update(reply)

    async def finish_preview(self, reply: Reply) -> None:
        await self._cards.finish(reply)

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        return await self._api.download(attachment.ref, limit)

    async def listen(self) -> None:
        await stream.listen(self.host, self._api)

    async def check(self) -> str:
        await self._api.token.renew()
        if self.streams:  # fetch only a ticket: a second socket would take some of the messages
            await self._api.socket_url()
        return "access token issued"
