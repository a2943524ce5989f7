"""Slack apps, by the Events API or Socket Mode."""

import asyncio
from contextlib import suppress
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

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
    PlatformError,
    Rate,
    Reply,
    Retry,
    Secret,
    Secrets,
)

from ..reaction import react_until_cancelled
from . import format, parse, stream, threads, verify
from .api import LOOKUP_TIMEOUT, Api
from .errors import NotAllowed
from .ids import CHANNEL_ID, USER_ID, channel_and_ts
from .names import Naming
from .sending import Sending

HOUR = 3600


class SlackSettings(Account):
    bot_token: Secret
    signing_secret: Secrets | None = None
    app_token: Secret | None = None
    mode: Literal["webhook", "stream"] = "webhook"
    api_base: Origin = "https://slack.com"
    require_mention: bool = True

    @field_validator("allow_from")
    @classmethod
    def _are_member_ids(cls, senders: list[str]) -> list[str]:
        if not all(sender == "*" or USER_ID.fullmatch(sender) for sender in senders):
            raise ValueError("takes member ids such as U024BE7LH, not names; a profile in Slack has Copy member ID")
        return senders

    @model_validator(mode="after")
    def _tokens_are_not_swapped(self) -> Self:
        app_token = self.app_token.get_secret_value() if self.app_token else ""
        if self.bot_token.get_secret_value().startswith("xapp-") or app_token.startswith("xoxb-"):
            raise ValueError("a token is in the wrong setting: bot_token takes xoxb-…, and app_token takes xapp-…")
        return self

    @model_validator(mode="after")
    def _can_receive(self) -> Self:
        if self.mode == "webhook" and not self.signing_secret:
            raise ValueError("nothing would authenticate its webhooks; add signing_secret, or mode: stream")
        if self.mode == "stream" and not self.app_token:
            raise ValueError("mode: stream needs app_token, an app-level token (xapp-…) with connections:write")
        return self


class Slack(Adapter[SlackSettings]):
    Settings = SlackSettings
    retry_window = 25 * HOUR  # with the app's Delayed Events setting
    default_ttl = 26 * HOUR
    reply_limit = 2800  # a section holds 3,000 characters, and mrkdwn can be a little longer than its Markdown
    rates = (Rate(200, 60), Rate(1, 1, "chat"), Rate(1, 1, "user"))
    preview_interval = 1.5

    def __init__(self, settings: SlackSettings, host: Host) -> None:
        super().__init__(settings, host)
        self.streams = settings.mode == "stream"
        self.needs_mention = settings.require_mention
        app_token = settings.app_token.get_secret_value() if settings.app_token else ""
        self._api = Api(host, settings.api_base, settings.bot_token.get_secret_value(), app_token)
        self._sending = Sending(self._api)
        self._naming = Naming(host, self._api)

    def verify(self, delivery: Delivery) -> Any:
        return verify.authentic(delivery, self.settings.signing_secret or [])

    async def parse(self, event: dict[str, Any]) -> list[Message]:
        provider, kind = self.host.provider, event.get("type")
        if kind == "block_actions":
            return parse.taps(provider, event)
        if "command" in event:
            return [await self.host.walk(event, parse.command, provider, event)]
        if kind == "app_rate_limited":
            self.host.log.error("events_dropped", reason="Slack sends an app at most 30,000 events an hour")
        if kind != "event_callback" or event["event"]["type"] not in ("message", "app_mention"):
            return []
        bot = parse.bot_id(event) or await self._bot_id_for(event["event"])
        if event["event"]["type"] == "app_mention" and "files" not in event["event"]:
            event = {**event, "event": await self._with_files(event["event"])}
        messages = await self.host.walk(event, parse.MessageEvent(provider, event, bot, self.needs_mention).messages)
        for message in messages:
            if not message.amends:
                self._naming.prepare(message)
        return messages

    async def _bot_id_for(self, event: dict[str, Any]) -> str:
        """Look up the bot's id. If that fails, only an event that needs the id is refused."""
        try:
            return await self._api.bot_id.get()
        except Retry:
            if parse.needs_bot_id(event):
                raise
            return parse.only_mentioned(event)

    async def _with_files(self, mention: dict[str, Any]) -> dict[str, Any]:
        """Look up a mention's files and quote, which `app_mention` may lack.

        The mention also comes as a `message` event, which has them, but only the first of the two is stored. So if the
        look-up meets an outage or a throttle, this raises `Retry`, and leaves the key free for that event.

        The look-up cannot wait for `complete`, because files and quotes decide how an answer counts.
        """
        try:
            async with asyncio.timeout(LOOKUP_TIMEOUT):
                whole = await self._api.message(mention["channel"], mention["ts"])
        except (NotAllowed, Never, *SHAPE_ERRORS) as error:  # another delivery would get the same answer
            self.host.log.warning("fetch_failed", reason=f"a mention's files: {error}")
            return mention
        except (PlatformError, TimeoutError) as error:
            raise Retry(f"cannot look up a mention's files: {str(error) or 'timed out'}") from None
        return {
            name: whole[name] for name in ("files", "attachments", "blocks", "thread_ts") if name in whole
        } | mention

    async def complete(self, message: Message) -> None:
        await self._naming.add_to([message])

    async def read_thread(self, message: Message) -> list[Message]:
        said = await threads.before(self.host, self._api, message) if message.thread else []
        await self._naming.add_to(said[::-1])  # look-ups are bounded, and the latest speakers matter most
        return said

    def measure(self, text: str) -> int:
        """The size of the escaped text, in bytes."""
        return len(format.inert(text).encode())

    async def send(self, reply: Reply) -> str:
        return await self._sending.text(reply)

    def locate(self, address: Address) -> Destination:
        if not (CHANNEL_ID if address.kind == "chat" else USER_ID).fullmatch(address.id):
            raise ValueError(
                f"write {address.channel}:chat:C… for a channel, or {address.channel}:user:U… for a person; "
                "Slack takes ids here, not names"
            )
        return Destination(address, {"channel": address.id})

    def in_thread(self, route: dict[str, Any], root: str) -> dict[str, Any]:
        channel, ts = channel_and_ts(root)
        return {"channel": channel, "thread_ts": ts}

    def mention(self, person: Mention) -> str:
        return format.mention(person)

    async def upload(self, file: File, route: dict[str, Any]) -> str:
        return await self._sending.upload(file, route)

    async def send_file(self, reply: Reply) -> None:
        await self._sending.file(reply)

    async def send_buttons(self, reply: Reply) -> str:
        return await self._sending.buttons(reply)

    async def show_decision(self, reply: Reply) -> None:
        await self._sending.decision(reply)

    async def open_preview(self, reply: Reply) -> str:
        return await self._sending.open_preview(reply)

    async def update_preview(self, reply: Reply) -> None:
        await self._sending.update_preview(reply)

    async def finish_preview(self, reply: Reply) -> None:
        await self._sending.finish_preview(reply)

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        return await self._api.download(attachment, limit)

    async def show_working(self, message: Message) -> None:
        if "ts" not in message.raw:  # a slash command or a tap leaves no message to react to
            return
        reaction = {"channel": message.session_key, "timestamp": message.raw["ts"], "name": "eyes"}

        async def add() -> None:
            with suppress(PlatformError):  # it may be there already, from a run that crashed
                await self._api.call("reactions.add", **reaction)

        await react_until_cancelled(add(), lambda _: self._api.call("reactions.remove", **reaction))

    async def listen(self) -> None:
        await stream.listen(self.host, self._api)

    async def check(self) -> str:
        if self.streams:  # only its address: a second socket would take a share of the events
            await self._api.socket_url()
        found = await self._api.call("auth.test")
        return f"bot {found.get('user_id')} in workspace {found.get('team_id')}"
