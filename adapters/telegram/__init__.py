"""Telegram bots, by webhook or long polling."""

import asyncio
import re
from typing import Annotated, Any, Literal, Self

from aiohttp import web
from pydantic import AfterValidator, SecretStr, model_validator
from yarl import URL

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
    Never,
    Origin,
    Outcome,
    Rate,
    Rejected,
    Reply,
    Retry,
    Secret,
    Secrets,
    Senders,
    same_secret,
)

from . import content, parse, polling
from .albums import Albums
from .api import Api
from .entities import Bot
from .errors import WEBHOOK_IS_SET
from .format import mention, units
from .pieces import Pieces
from .sending import Sending

HOUR = 3600
TYPING_RENEWAL = 4  # the indicator lasts 5 s
_GROUP_ID = re.compile(r"(-[1-9][0-9]{0,18})(?:/([1-9][0-9]{0,18}))?")  # with a topic, one subscriber of a channel
_USER_ID = re.compile(r"[1-9][0-9]{0,18}")


def _bot_token(token: SecretStr) -> SecretStr:
    """Check the token's form: the part before the colon is shown in keys and logs, and the whole goes into URLs."""
    if not re.fullmatch(r"[0-9]+:[\w-]+", token.get_secret_value(), re.ASCII):
        raise ValueError("not a bot token; paste all that BotFather gave you, in the form 123456:ABC-def")
    return token


def _secret_tokens(tokens: list[SecretStr]) -> list[SecretStr]:
    if not all(re.fullmatch(r"[\w-]{1,256}", token.get_secret_value(), re.ASCII) for token in tokens):
        raise ValueError("Telegram takes only up to 256 letters, digits, - and _; make one with `openssl rand -hex 32`")
    return tokens


def _user_ids(senders: list[str]) -> list[str]:
    if not all(sender == "*" or _USER_ID.fullmatch(sender) for sender in senders):
        raise ValueError(
            "takes people's numeric ids, since a username can pass to someone else. To find yours, "
            "set it to [], write to the bot, and run `gateway status`"
        )
    return senders


class TelegramSettings(Account):
    bot_token: Annotated[Secret, AfterValidator(_bot_token)]
    secret_token: Annotated[Secrets, AfterValidator(_secret_tokens)] | None = None
    allow_from: Annotated[Senders, AfterValidator(_user_ids)]  # required: anyone can write to a bot
    mode: Literal["webhook", "stream"] = "webhook"
    api_base: Origin = "https://api.telegram.org"
    require_mention: bool = True

    @model_validator(mode="after")
    def _authenticates(self) -> Self:
        if self.mode == "webhook" and not self.secret_token:
            raise ValueError("nothing would authenticate its webhooks; add secret_token, or mode: stream")
        return self


class Telegram(Adapter[TelegramSettings]):
    Settings = TelegramSettings
    retry_window = 24 * HOUR
    default_ttl = 48 * HOUR
    reply_limit = 3800  # of 4,096; the rest is for the decision that is added to a question
    rates = (Rate(30, 1), Rate(20, 60, "chat"), Rate(1, 1, "chat"), Rate(1, 1, "user"))
    preview_interval = 3  # a group takes 20 messages a minute
    sends_content = True
    one_listener = True  # a second poller ends the request of the first

    def __init__(self, settings: TelegramSettings, host: Host) -> None:
        super().__init__(settings, host)
        self.streams = settings.mode == "stream"
        self.needs_mention = settings.require_mention
        self._api = Api(host, settings.api_base, settings.bot_token.get_secret_value())
        self._sending = Sending(host, self._api)
        self._albums = Albums(host)
        self._pieces = Pieces(host)

    @property
    def identity(self) -> str:
        return self._api.bot_id

    def verify(self, delivery: Delivery) -> dict[str, Any]:
        if not same_secret(delivery.headers.get("X-Telegram-Bot-Api-Secret-Token"), self.settings.secret_token or ()):
            raise Rejected("wrong secret token; give setWebhook the account's secret_token")
        return delivery.json()

    async def parse(self, event: dict[str, Any]) -> list[Message]:
        if "callback_query" in event:
            return parse.tap(self.host.provider, self._api.bot_id, event["callback_query"])
        is_edit = "edited_message" in event
        item = event.get("edited_message" if is_edit else "message")
        if item is None or parse.is_noise(item, is_edit):
            return []
        bot = Bot(self._api.bot_id, await self._username_for(item))
        message = await self.host.walk(item, parse.message, self.host.provider, bot, event["update_id"], item, is_edit)
        if not message.group or await self.host.walk(item, self._addresses_the_bot, bot, item, message):
            if is_edit or not message.group:
                return [message]
            return [*(self._albums.items_before(message) if message.album else self._pieces.before(message)), message]
        if message.album and await self._albums.is_addressed(message):
            return [message]
        if "text" in item and await self._pieces.is_addressed(message, item["date"]):
            return [message]
        if is_edit:  # the edit may have removed the mention from a request or from a yes
            return [parse.as_recall(message)]
        if message.album:
            self._albums.set_aside(message)
        elif message.joiner is not None:
            self._pieces.set_aside(message)
        self.host.log.debug("skipped", key=message.key, reason="the bot is not mentioned")
        return []

    async def _username_for(self, item: dict[str, Any]) -> str:
        """The bot's username, if the message may hold it. A direct message is for the bot anyway, so it never waits."""
        try:
            return await self._api.username.get() if await self.host.walk(item, content.has_usernames, item) else ""
        except SHAPE_ERRORS:  # the message will be stored as unreadable
            return ""
        except Retry:
            if item["chat"]["type"] != "private":
                raise
            return ""

    def _addresses_the_bot(self, bot: Bot, item: dict[str, Any], message: Message) -> bool:
        """Whether a group's message may be for the bot. What cannot be read may be, and so it leaves a record."""
        if message.unreadable or (message.ignored and content.holds_username(item, bot)):
            return True
        if content.commands_another_bot(item, bot):
            return False
        hears_all = not self.settings.require_mention or "subscriber" in message.route
        return hears_all or content.mentions(item, bot) or parse.replies_to(item, bot)

    async def acknowledge(self, delivery: Delivery, admitted: list[tuple[Message, Outcome]]) -> web.Response:
        for message, _ in admitted:
            if message.choice:
                await self._api.confirm_tap(message.raw)
        return web.Response()

    async def listen(self) -> None:
        await polling.poll(self.host, self._api)

    def measure(self, text: str) -> int:
        return units(text)

    async def send(self, reply: Reply) -> str:
        return await self._sending.text(reply)

    def locate(self, address: Address) -> Destination:
        if address.kind == "chat" and (group := _GROUP_ID.fullmatch(address.id)):
            return Destination(
                address, {"chat_id": int(group[1])} | ({"subscriber": int(group[2])} if group[2] else {})
            )
        if not _USER_ID.fullmatch(address.id):
            raise ValueError(
                f"write {address.channel}:user:123456 for a person, or {address.channel}:chat:-100123456 for a group"
            )
        # A direct chat has its person's id.
        return Destination(address._replace(kind="user"), {"chat_id": int(address.id)})

    def mention(self, person: Mention) -> str:
        return mention(person)

    def check_file(self, file: File) -> None:
        file.check_size(50, "Telegram")

    async def send_file(self, reply: Reply) -> str:
        return await self._sending.file(reply)

    async def send_buttons(self, reply: Reply) -> str:
        return await self._sending.buttons(reply)

    async def show_decision(self, reply: Reply) -> None:
        await self._sending.decision(reply)

    async def open_preview(self, reply: Reply) -> str:
        return await self._sending.open_preview(reply)

    async def update_preview(self, reply: Reply) -> None:
        await self._sending.edit(reply)

    async def finish_preview(self, reply: Reply) -> None:
        await self._sending.edit(reply)

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        return await self._api.download(attachment.ref, limit)

    async def show_working(self, message: Message) -> None:
        while "subscriber" not in message.route:  # a channel's direct messages have no typing indicator
            await self._sending.typing(message.route)
            await asyncio.sleep(TYPING_RENEWAL)

    async def check(self) -> str:
        me, webhook = await self._api.call("getMe"), await self._api.call("getWebhookInfo")
        found = [f"bot @{me['username']}"]
        if self.streams and webhook.get("url"):
            raise Never(WEBHOOK_IS_SET)
        if webhook.get("url"):  # only the host: the path of a webhook often holds a secret
            found.append(f"its webhook is at {URL(webhook['url']).host}")
            if webhook.get("pending_update_count") and (error := webhook.get("last_error_message")):
                found.append(f"{webhook['pending_update_count']} updates wait ({self._api.without_token(error)})")
        elif not self.streams:
            found.append("no webhook is set, so call setWebhook")
        if not me.get("can_read_all_group_messages"):
            found.append("privacy mode is on, so it may miss mentions in groups")
        return "; ".join(found)
