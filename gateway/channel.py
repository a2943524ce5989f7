"""One account inside the gateway: its adapter, and the way from an authentic event into the store."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

from .adapter import Adapter
from .client import Client, TooLarge
from .config.load import AccountConfig
from .errors import AttachmentError, PlatformError, Retry, StoreUnavailable
from .host import Host
from .jsonio import encode, well_formed
from .ledger import outbox
from .logs import log, trace
from .message import Attachment, Message, Receipt, decode_message
from .metrics import Metrics
from .middleware import Access, Dedupe, Outcome
from .split import split
from .store.base import Store
from .store.tx import ChannelRules

MAX_REPLY = 1_000_000
QUICK_TO_FORMAT = 500  # characters; odd Markdown of more could hold up acks


async def _accepted(message: Message) -> Outcome:
    """The end of the chain. The store's `add` has queued the message, and the dispatcher takes it from there."""
    return Outcome.ACCEPTED


class Channel:
    def __init__(
        self, account: AccountConfig, notices: dict[str, str], store: Store, client: Client, metrics: Metrics
    ) -> None:
        self.account = account
        self.provider, self.name = account.provider, account.name
        self.id = f"{account.provider}/{account.name}"
        self.path = f"/webhooks/{self.id}"
        self.store = store
        self.closing = False
        self.connection = ""  # of a long connection
        self._notices = notices
        self._renderer = ThreadPoolExecutor(1, "render")  # one text at a time bounds the memory
        self._metrics = metrics
        self._access = Access(account.settings.allow_from)
        self._dedupe = Dedupe(store, ttl=account.ttl)
        self._counters = {
            name: metrics.deliveries.labels(self.id, name) for name in (*Outcome, "rejected", "unavailable")
        }
        self._ack_seconds = metrics.ack_seconds.labels(self.id)
        self.adapter: Adapter[Any] = account.adapter(account.settings, Host(self, client))

    def rules(self) -> ChannelRules:
        return ChannelRules(
            ttl=self.account.ttl,
            stale_after=self.adapter.channel_ttl(),
            merge=self.account.settings.merge,
            merge_max=self.account.settings.merge_max,
            notices={name: self.parts(text) for name, text in self._notices.items()},
        )

    # In

    async def take(self, event: Any) -> list[tuple[Message, Outcome]]:
        """Store all that an authentic event holds. Raises `StoreUnavailable` if the platform must deliver it again."""
        began = time.monotonic()
        items = await self._parse(event)
        writes = [self._admit(item) if isinstance(item, Message) else self._take_receipt(item) for item in items]
        # Started in order, so that they share a commit and keep their places.
        results = [await writes[0]] if len(writes) == 1 else await asyncio.gather(*writes)
        self._ack_seconds.observe(time.monotonic() - began)
        return [
            (item, result) for item, result in zip(items, results, strict=True) if isinstance(item, Message) and result
        ]

    async def receive(self, event: Any) -> bool:
        try:
            await self.take(event)
        except StoreUnavailable:
            return False
        return True

    async def _parse(self, event: Any) -> list[Message | Receipt]:
        items: list[Message | Receipt] = []
        try:
            for item in await self.adapter.parse(event):
                items.append(item if isinstance(item, Receipt) else self._checked(item))
        except Retry as error:
            raise self._unavailable(error) from error
        except Exception as error:
            log.error("parse_failed", channel=self.id, **trace(error))
            items.append(self._checked(self.adapter.unreadable(event, error)))
        return items

    def _checked(self, message: Message) -> Message:
        """The message as the store will return it. One with a field of the wrong type could never be read back."""
        try:
            message = decode_message(encode(message, repr))
        except msgspec.ValidationError as error:
            known = {name: getattr(message, name) for name in ("account_id", "session_key", "id", "sender")}
            message = self.adapter.unreadable(message.raw, error, **known)
            message.unreadable = str(error)
            message = decode_message(encode(message, repr))
        message.channel = self.id
        return message

    async def _admit(self, message: Message) -> Outcome:
        try:
            if self.closing:
                raise StoreUnavailable("the gateway is stopping")
            outcome = await self._access(message, lambda message: self._dedupe(message, _accepted))
        except StoreUnavailable as error:
            raise self._unavailable(error, key=message.key) from error
        self._counters[outcome].inc()
        return outcome

    async def _take_receipt(self, receipt: Receipt) -> None:
        receipt = msgspec.json.decode(encode(receipt), type=Receipt)
        try:
            reply = await self.store.write(outbox.take_receipt, self.id, receipt)
        except StoreUnavailable as error:
            raise self._unavailable(error) from error
        if reply:
            report = log.info if reply.state == "done" else log.error
            report("reply_settled", key=reply.message_key, reply=reply.id, state=reply.state, reason=reply.reason)

    def _unavailable(self, error: Exception, **fields: str) -> StoreUnavailable:
        self._counters["unavailable"].inc()
        log.error("unavailable", channel=self.id, reason=str(error), **fields)
        return StoreUnavailable(str(error))

    def reject(self, status: int, reason: str) -> None:
        self._counters["rejected"].inc()
        log.warning("rejected", channel=self.id, status=status, reason=reason)

    def set_connection(self, state: str) -> None:
        if state == "connected" != self.connection:
            log.info("stream_connected", channel=self.id)
        self.connection = state
        self._metrics.connected.labels(self.id).set(state == "connected")

    # Out

    def parts(self, text: str) -> list[str]:
        if len(text) > MAX_REPLY:
            raise ValueError(f"a reply holds at most {MAX_REPLY:,} characters, not {len(text):,}")
        text = well_formed(text)
        return split(self.adapter.format(text) or text, self.adapter.reply_limit, self.adapter.measure)

    async def render(self, text: str) -> list[str]:
        """`parts`, off the event loop if the text is long."""
        if len(text) < QUICK_TO_FORMAT:
            return self.parts(text)
        return await asyncio.get_running_loop().run_in_executor(self._renderer, self.parts, text)

    def question(self, text: str, message: Message) -> str:
        return (
            f"{text}\n\n{self._notices['mention']}".rstrip() if message.group and self.adapter.needs_mention else text
        )

    async def show_working(self, message: Message) -> None:
        try:
            if self.account.settings.typing:
                await self.adapter.show_working(message)
        except Exception as error:
            log.debug("sign_of_life_failed", key=message.key, **trace(error))

    async def download(self, attachment: Attachment) -> bytes:
        megabytes = self.account.settings.max_attachment_mb
        try:
            return await self.adapter.download(attachment, int(megabytes * 2**20))
        except TooLarge:
            raise AttachmentError(f"the attachment is larger than max_attachment_mb ({megabytes:g})") from None
        except PlatformError as error:
            raise AttachmentError(f"the attachment could not be fetched: {error}") from None
