"""What the store knows of a session, for a channel that is its own platform, as Web is."""

from contextlib import AbstractContextManager

import msgspec

from ..ledger.tx import Tx
from ..model.documents import IN_OUTBOX, IN_QUEUE, Body, Record, Reply, State
from ..model.message import Message
from ..model.queries import Filter
from ..store.base import Store
from ..store.signals import Wakeup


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


class Sessions:
    def __init__(self, store: Store) -> None:
        self._store = store

    def watch(self, session: str) -> AbstractContextManager[Wakeup]:
        """`await wakeup.wait(seconds)` returns when the session has changed, on any replica."""
        return self._store.signals.watch(session)

    async def progress(self, key: str) -> Progress | None:
        async def read(tx: Tx) -> Progress | None:
            record = await tx.newest(key)
            body = await tx.get(Body, record.id) if record else None
            return _progress(record, body.message, await tx.steps_of(Reply, record.id)) if record and body else None

        return await self._store.view(read)

    async def is_under_way(self, key: str) -> bool:
        """Whether the message is about to get further. Far cheaper than `progress` if it has many replies."""

        async def read(tx: Tx) -> bool:
            record = await tx.newest(key)
            if record is None or record.state in IN_QUEUE:
                return record is not None
            sending = await tx.outbox_head(record.session)
            return sending is not None and sending.record_id == record.id

        return await self._store.view(read)

    async def queued(self, sessions: list[str]) -> list[int]:
        """How many messages of each session are queued or running."""

        async def read(tx: Tx) -> list[int]:
            return [(await tx.queue_counts(session))[0] for session in sessions]

        return await self._store.view(read)

    async def recent(self, session: str, limit: int) -> list[Arrival]:
        """A session's latest messages, oldest first."""
        records = await self._store.page(Record, Filter(session=session), limit)
        return [Arrival(r.id, message, r.duplicates) for r, message in await self._store.with_messages(records[::-1])]

    async def replies(self, session: str, after: int, limit: int) -> list[SentReply]:
        return _sent(await self._store.view(lambda tx: tx.sent_replies(session, after, limit)))

    async def is_working(self, session: str) -> bool:
        head = await self._store.view(lambda tx: tx.session_queue(session, 1))
        return any(record.state == "running" for record in head)


def _sent(replies: list[Reply]) -> list[SentReply]:
    return [SentReply(reply.seq, reply.message_key, reply.text) for reply in replies if reply.state == "done"]


def _progress(record: Record, message: Message, replies: list[Reply]) -> Progress:
    sending = any(reply.state in IN_OUTBOX for reply in replies)
    return Progress(record.id, message, record.duplicates, record.state, record.owner, _sent(replies), sending)
