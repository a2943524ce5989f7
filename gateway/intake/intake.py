"""Takes one account's verified events, parses them, and stores their messages and receipts."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from ..channel.channel import Channel
from ..channel.client import Client
from ..channel.host import Host
from ..channel.sessions import Sessions
from ..config.load import AccountConfig
from ..ledger.inbox import credentials, refusals
from ..ledger.inbox.classify import BacklogFull
from ..ledger.outbox import receipts
from ..model.message import Credential, Message, Receipt, decode_message
from ..model.outcome import Outcome
from ..store.base import Store
from ..store.cache import StoreCache
from ..support.errors import Retry, StoreUnavailable
from ..support.jsonio import encode
from ..support.logs import log, trace
from ..support.metrics import Metrics
from .access import Access
from .chain import accepted
from .dedupe import Dedupe
from .dispatch import Dispatcher, PlaceInChat

AT_ONCE = 500  # of one event's items, so that other people's acks come in between


def _checked_receipt(receipt: Receipt) -> Receipt:
    return msgspec.json.decode(encode(receipt), type=Receipt)


class Intake:
    """The entry point for one account's events.

    It creates the account's `Channel`, because an adapter with a long connection hands its events back to the intake.
    """

    def __init__(self, account: AccountConfig, store: Store, client: Client, metrics: Metrics) -> None:
        self._id = account.id
        self._store = store
        self._metrics = metrics
        self._access = Access(account.settings.allow_from)
        self._dedupe = partial(Dedupe(StoreCache(store), ttl=account.ttl).__call__, call_next=accepted)
        self._counters = {
            name: metrics.deliveries.labels(account.id, name) for name in (*Outcome, "rejected", "unavailable")
        }
        self._ack_seconds = metrics.ack_seconds.labels(account.id)
        self.closing = False
        self.connection = ""  # the state of the long connection, if the account has one
        self.has_received, self.refusal = False, ""  # what became of its events since `reception` last looked
        self.dispatcher = Dispatcher(account.id, self.receive)
        self.dispatch = self.dispatcher.dispatch
        self.channel = Channel(account, Host(account, self, Sessions(store), client))
        self.adapter = self.channel.adapter

    async def take(
        self, event: Any, credential: Credential | None = None, place: PlaceInChat | None = None
    ) -> list[tuple[Message, Outcome]]:
        """Store every message and receipt in a verified event, and return each message with its outcome.

        Raises `StoreUnavailable` if the platform must deliver the event again.
        """
        began = time.monotonic()
        items = await self._parse(event)
        if place and items:
            await place.take()
        results: list[Outcome | None] = []
        for start in range(0, len(items), AT_ONCE):
            writes = [
                self._admit(item, credential) if isinstance(item, Message) else self._take_receipt(item)
                for item in items[start : start + AT_ONCE]
            ]
            # Started in order, so that they share a commit and keep their places.
            results += [await writes[0]] if len(writes) == 1 else await asyncio.gather(*writes)
        self._ack_seconds.observe(time.monotonic() - began)
        return [
            (item, result) for item, result in zip(items, results, strict=True) if isinstance(item, Message) and result
        ]

    async def receive(self, event: Any, place: PlaceInChat | None = None) -> bool:
        """Store an event from a long connection.

        Returns False if it was not stored, and so must not be acknowledged.
        """
        try:
            taken = await self.take(event, place=place)
        except StoreUnavailable as error:
            self.refusal = f"refusing events: {error}"
            return False
        except Exception as error:  # as with a webhook's 500, it fails alone and the connection goes on
            log.error("receive_failed", channel=self._id, **trace(error))
            self.refusal = f"refusing events: {type(error).__name__}"
            return False
        # A batch that is fetched again and again, because one of its events is refused, brings nothing new.
        self.has_received |= any(outcome is Outcome.ACCEPTED for _, outcome in taken)
        return True

    def allows(self, message: Message) -> bool:
        return self._access.allows(message)

    async def bind(self, credential: Credential | None) -> None:
        """Mark a credential as used although its request admitted no message, so that a forger cannot reuse it."""
        if credential:
            await self._store.transact(lambda tx: credentials.bind(tx, credential))

    async def _parse(self, event: Any) -> list[Message | Receipt]:
        items: list[Message | Receipt] = []
        try:
            for item in await self.adapter.parse(event):
                items.append(_checked_receipt(item) if isinstance(item, Receipt) else self._checked(item))
        except (Retry, StoreUnavailable) as error:
            raise self._unavailable(error) from error
        except Exception as error:
            log.error("parse_failed", channel=self._id, **trace(error))
            items.append(self._checked(self.adapter.unreadable(event, error)))
        return items

    def _checked(self, message: Message) -> Message:
        """Encode and decode the message as the store will, since a field of the wrong type could never be read back."""
        try:
            message = decode_message(encode(message, repr))
        except msgspec.ValidationError as error:
            known = {name: getattr(message, name) for name in ("account_id", "session_key", "id", "sender")}
            message = self.adapter.unreadable(message.raw, error, **known)
            message.unreadable = str(error)
            message = decode_message(encode(message, repr))
        message.channel = self._id
        return message

    async def _admit(self, message: Message, credential: Credential | None) -> Outcome:
        message.credential = credential
        try:
            if self.closing:
                raise StoreUnavailable("the gateway is stopping")
            outcome = await self._access(message, self._dedupe)
        except StoreUnavailable as error:
            if isinstance(error, BacklogFull) and self.channel.only_receives and self.adapter.has_webhook:
                await self._note_refusal(str(error))
            raise self._unavailable(error, key=message.key) from error
        self._counters[outcome].inc()
        return outcome

    async def _note_refusal(self, cause: str) -> None:
        stand_in = refusals.stand_in(self._id)
        with suppress(StoreUnavailable):  # the refusal is logged all the same
            await self._store.transact(lambda tx: refusals.note(tx, stand_in, cause), stand_in.session)

    async def _take_receipt(self, receipt: Receipt) -> None:
        try:
            reply = await self._store.write(receipts.take, self._id, receipt)
        except StoreUnavailable as error:
            raise self._unavailable(error) from error
        if reply:
            report = log.info if reply.state in ("done", "queued") else log.error
            report("reply_settled", key=reply.message_key, reply=reply.id, state=reply.state, reason=reply.reason)

    def _unavailable(self, error: Exception, **fields: str) -> StoreUnavailable:
        self._counters["unavailable"].inc()
        log.error("unavailable", channel=self._id, reason=str(error), **fields)
        return StoreUnavailable(str(error))

    def reject(self, status: int, reason: str) -> None:
        self._counters["rejected"].inc()
        log.warning("rejected", channel=self._id, status=status, reason=reason)

    def set_connection(self, state: str) -> None:
        is_healthy = state in ("connected", "standby")
        if is_healthy and state != self.connection:
            log.info("stream_connected" if state == "connected" else "stream_standby", channel=self._id)
        self.connection = state
        self._metrics.connected.labels(self._id).set(is_healthy)
