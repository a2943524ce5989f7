"""The gateway as one account's adapter sees it."""

from collections.abc import Awaitable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import msgspec
from aiohttp import web

from .adapter import Delivery
from .client import Client
from .logs import log
from .message import Message
from .middleware import Outcome
from .store.model import IN_LINE, IN_OUTBOX, Action, Filter, Record, State
from .store.signals import Bell
from .store.tx import Tx
from .webhook import MAX_BODY, read_delivery

if TYPE_CHECKING:
    from .channel import Channel


class SentReply(msgspec.Struct):
    seq: int  # rises within a session
    key: str  # of the message that it answers
    text: str


class Arrival(msgspec.Struct):
    seq: int  # on the same scale as `SentReply.seq`
    message: Message
    duplicates: int


class Progress(Arrival):
    """How far a message has come."""

    state: State
    owner: str  # the key of the message that it answered or was merged into
    replies: list[SentReply]
    sending: bool  # more replies are stored and about to leave


class Host:
    def __init__(self, channel: "Channel", client: Client) -> None:
        self._channel = channel
        self.provider = channel.provider
        self.name = channel.name
        self.client = client
        self.request = client.request
        self.log = log.bind(channel=channel.id)

    # For a long connection

    def receive(self, event: Any) -> Awaitable[bool]:
        """Parse and store an authentic event. Acknowledge it only if this returns True."""
        return self._channel.receive(event)

    def connected(self) -> None:
        self._channel.set_connection("connected")

    # For a channel that is its own platform, as Web is

    async def read(self, request: web.Request, limit: int = MAX_BODY) -> Delivery:
        """A request to one of the adapter's own routes, within the limits of a webhook. Raises `Rejected`."""
        return await read_delivery(request, limit)

    def admit(self, event: Any) -> Awaitable[list[tuple[Message, Outcome]]]:
        """Like `receive`, with what became of each message. Raises `StoreUnavailable`."""
        return self._channel.take(event)

    @property
    def closing(self) -> bool:
        """The gateway is stopping, and has rung every bell: end long responses."""
        return self._channel.closing

    def watch(self, session: str) -> AbstractContextManager[Bell]:
        """`await bell.rung(seconds)` returns when the session has changed, on any replica."""
        return self._channel.store.signals.watch(session)

    async def progress(self, key: str) -> Progress | None:
        async def read(tx: Tx) -> Progress | None:
            record = await tx.newest(key)
            return _progress(record, await tx.actions_of(record.id)) if record else None

        return await self._channel.store.view(read)

    async def is_under_way(self, key: str) -> bool:
        """Whether the message is about to get further. Far cheaper than `progress` if it has many replies."""

        async def read(tx: Tx) -> bool:
            record = await tx.newest(key)
            if record is None or record.state in IN_LINE:
                return record is not None
            sending = await tx.outbox_head(record.session)
            return sending is not None and sending.record_id == record.id

        return await self._channel.store.view(read)

    async def queued(self, sessions: list[str]) -> list[int]:
        """How many messages of each session are queued or running."""

        async def read(tx: Tx) -> list[int]:
            return [(await tx.load(session))[0] for session in sessions]

        return await self._channel.store.view(read)

    async def recent(self, session: str, limit: int) -> list[Arrival]:
        """A session's latest messages, oldest first."""
        records = await self._channel.store.page(Record, Filter(session=session), limit)
        return [Arrival(record.id, record.message, record.duplicates) for record in reversed(records)]

    async def replies(self, session: str, after: int, limit: int) -> list[SentReply]:
        return _sent(await self._channel.store.view(lambda tx: tx.sent_replies(session, after, limit)))

    async def is_working(self, session: str) -> bool:
        head = await self._channel.store.view(lambda tx: tx.line(session, 1))
        return any(record.state == "running" for record in head)


def _sent(actions: list[Action]) -> list[SentReply]:
    return [SentReply(a.seq, a.message_key, a.text) for a in actions if a.kind == "reply" and a.state == "done"]


def _progress(record: Record, actions: list[Action]) -> Progress:
    sending = any(action.kind == "reply" and action.state in IN_OUTBOX for action in actions)
    return Progress(record.id, record.message, record.duplicates, record.state, record.owner, _sent(actions), sending)
