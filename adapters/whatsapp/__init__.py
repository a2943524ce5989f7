"""WhatsApp Cloud API. One account is one Meta app, and serves all of the app's numbers."""

import asyncio
import hmac
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

from aiohttp import web
from pydantic import Field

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
    Message,
    Never,
    Origin,
    PlatformError,
    Rate,
    Receipt,
    Rejected,
    Reply,
    Secret,
    Secrets,
    Senders,
    Word,
    same_secret,
)

from . import messages, parse
from .api import Api
from .format import to_whatsapp
from .parse import Contacts
from .template import Template

DAY = 86400
TYPING_RENEWAL = 26  # the indicator lasts 25 s, and a call within them shows nothing


class WhatsAppSettings(Account):
    app_secret: Secrets
    verify_token: Secrets
    access_token: Secret
    allow_from: Senders = Field()  # required: anyone can write to a number
    phone_number_id: Word | None = None
    template: Template | None = None
    messaging_account_id: Word | None = None
    api_base: Origin = "https://graph.facebook.com"
    api_version: Annotated[str, Field(pattern=r"^v\d+\.\d+$")] = "v26.0"


class WhatsApp(Adapter[WhatsAppSettings]):
    Settings = WhatsAppSettings
    retry_window = 7 * DAY
    default_ttl = 8 * DAY
    reply_limit = 4096
    rates = (Rate(60, 1), Rate(45, 270, "user"))  # 80 a second; for one person, one in 6 s with bursts of 45
    window = DAY
    keeps_files = DAY  # a later status can still report that the send failed

    def __init__(self, settings: WhatsAppSettings, host: Host) -> None:
        super().__init__(settings, host)
        self.invites = settings.template is not None
        self._signers = [hmac.new(key.get_secret_value().encode(), digestmod="sha256") for key in settings.app_secret]
        self._api = Api(
            host,
            settings.api_base,
            settings.api_version,
            settings.access_token.get_secret_value(),
            settings.messaging_account_id,
        )
        self._replied: dict[str, asyncio.Event] = {}  # for each chat that is shown typing

    def verify(self, delivery: Delivery) -> Any:
        if delivery.method == "GET":
            query = delivery.query
            if query.get("hub.mode") != "subscribe" or not same_secret(
                query.get("hub.verify_token"), self.settings.verify_token
            ):
                raise Rejected("wrong verify token")
            return web.Response(text=query.get("hub.challenge", ""), headers={"X-Content-Type-Options": "nosniff"})
        for signer in self._signers:
            signer = signer.copy()  # copying is quicker than setting up the key again
            signer.update(delivery.body)
            if same_secret(delivery.headers.get("X-Hub-Signature-256"), f"sha256={signer.hexdigest()}"):
                return delivery.json()
        raise Rejected("wrong signature")

    async def parse(self, event: dict[str, Any]) -> list[Message | Receipt]:
        return await self.host.walk(event, list, self._each(event["entry"], self._entry))

    def _each(self, items: Any, read: Any, *context: Any) -> Iterator[Message | Receipt]:
        """Read each item of a batch. An unreadable item is stored as such, and does not affect the others."""
        for item in items if isinstance(items, list) else [items]:
            try:
                yield from read(item, *context)
            except SHAPE_ERRORS as error:
                yield self.unreadable(item, error)

    def _entry(self, entry: dict[str, Any]) -> Iterator[Message | Receipt]:
        return self._each(entry["changes"], self._change)

    def _change(self, change: dict[str, Any]) -> Iterator[Message | Receipt]:
        if change["field"] == "smb_message_echoes" and self.settings.desk:
            yield from self._each(change["value"]["message_echoes"], self._echo, change["value"])
        if change["field"] != "messages":  # a history sync, too, has `messages` in its value
            return
        value = change["value"]
        if messages := value.get("messages"):
            yield from self._each(messages, self._message, value, parse.contacts_in(value))
        yield from self._each(value.get("statuses") or [], parse.receipts)
        for error in value.get("errors") or ():
            self.host.log.warning("platform_error", code=error.get("code"), title=error.get("title"))

    def _message(self, item: dict[str, Any], value: dict[str, Any], contacts: Contacts) -> Iterator[Message]:
        if parse.is_silent(item):
            self.host.log.info("skipped", type=item["type"], message_id=item.get("id"))
        else:
            yield parse.message(self.host.provider, item, value, contacts)

    def _echo(self, item: dict[str, Any], value: dict[str, Any]) -> Iterator[Message]:
        """What the owner has sent from the Business app."""
        as_theirs = item | {"from": item.get("to"), "from_user_id": item.get("to_user_id")}
        echo = parse.message(self.host.provider, as_theirs, value | {"messages": []}, parse.contacts_in(value))
        echo.from_owner, echo.raw = True, item
        if not (parse.is_silent(item) or echo.amends) and self.host.allows(echo):
            echo.unreadable, echo.text = "", echo.text or f"[{item.get('type')}]" * (not echo.attachments)
            yield echo

    def format(self, text: str) -> str:
        return to_whatsapp(text)

    def measure(self, text: str) -> int:
        return messages.size(text)

    def locate(self, address: Address) -> Destination:
        return messages.destination(address, self.settings.phone_number_id)

    def phone_of(self, message: Message) -> str:
        numbers = (id.removeprefix("+") for id in (message.sender, *message.sender_aliases))
        return next((f"+{number}" for number in numbers if number.isdecimal()), "")  # a user id has letters

    def check_file(self, file: File) -> None:
        messages.check_file(file)

    async def upload(self, file: File, route: dict[str, Any]) -> str:
        return await self._api.upload(file, messages.media_type(file.mime_type)[1], route["number"])

    async def send(self, reply: Reply) -> Receipt:
        return await self._send(reply, messages.text(reply))

    async def send_file(self, reply: Reply) -> Receipt:
        return await self._send(reply, messages.media(reply))

    async def send_buttons(self, reply: Reply) -> Receipt:
        return await self._send(reply, messages.interactive(reply))

    async def invite(self, reply: Reply) -> Receipt:
        if (template := self.settings.template) is None:
            raise Never("the account has no `template` any more")
        return await self._send(reply, template.message(reply.variables))

    def check_variables(self, variables: dict[str, str]) -> None:
        if self.settings.template:
            return self.settings.template.check(variables)
        return super().check_variables(variables)

    async def _send(self, reply: Reply, content: dict[str, Any]) -> Receipt:
        sent = await self._api.send(reply, content)
        if self._replied and (replied := self._replied.get(str(reply.route))):
            replied.set()
        return sent

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        return await self._api.download(attachment.ref, limit)

    async def show_working(self, message: Message) -> None:
        if message.group:  # typing comes with a read receipt, which groups do not take
            return
        replied = self._replied[str(message.route)] = asyncio.Event()
        try:
            while True:
                replied.clear()
                with suppress(PlatformError):
                    await self._api.show_typing(message)
                with suppress(TimeoutError):  # a reply ends the indicator
                    await asyncio.wait_for(replied.wait(), TYPING_RENEWAL)
        finally:
            self._replied.pop(str(message.route), None)

    async def check(self) -> str:
        return await self._api.check()
