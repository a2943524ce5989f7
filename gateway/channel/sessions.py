"""What the store knows of a session, for a channel that is its own platform, as Web is."""

from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, suppress
from typing import Literal, NamedTuple

import msgspec

from ..ledger.consent import showing
from ..ledger.inbox import classify, commands, keys
from ..ledger.tx import Tx
from ..model.content import Choice, File, FileRef
from ..model.documents import Body, Question, Record, StoredFile, StoredReply
from ..model.mentions import before, names
from ..model.message import Attachment, Message
from ..model.queries import Filter
from ..model.states import IN_OUTBOX, IN_QUEUE, State
from ..store.base import START, Store
from ..store.files import read_chunks, reference, save_file
from ..store.signals import Wakeup
from ..support.errors import Never
from .client import TooLarge


class SentReply(msgspec.Struct):
    """One part of a reply that has been sent to a session."""

    seq: int  # rises within a session
    key: str  # of the message that it answers, if that is this session's
    text: str
    id: str = ""
    file: FileRef | None = None
    question: int = 0
    choices: list[Choice] = []
    prompt: str = ""  # the text without the list that stands in for its buttons
    is_notice: bool = False  # the gateway's own word about the message
    time: float = 0  # when it was sent, in Unix seconds


class Arrival(msgspec.Struct):
    """A message that has been stored, with the number of its duplicates that were dropped."""

    seq: int  # on the same scale as `SentReply.seq`
    message: Message
    duplicates: int
    time: float  # when it was stored, in Unix seconds


class Progress(Arrival):
    """How far a message has come."""

    state: State
    owner: str  # the key of the message that it answered or was merged into
    replies: list[SentReply]
    sending: bool  # more replies are stored and about to leave


class Activity(NamedTuple):
    """What is becoming of a session's next message."""

    state: Literal["working", "unreachable", "queued", "idle"]
    key: str = ""  # of that message


class Sessions:
    def __init__(self, store: Store) -> None:
        self._store = store

    def watch(self, session: str) -> AbstractContextManager[Wakeup]:
        """`await wakeup.wait(seconds)` returns when the session has changed, on any replica."""
        return self._store.signals.watch(session)

    async def progress(self, key: str) -> Progress | None:
        """Return the state and replies of the message with this key, or None if it is not stored."""

        async def read(tx: Tx) -> Progress | None:
            record = await tx.newest(key)
            body = await tx.get(Body, record.id) if record else None
            if not (record and body):
                return None
            replies = [reply for reply in await tx.owned_by(StoredReply, record.id) if not reply.outbox]
            replies = sorted(replies + await tx.get_many(StoredReply, record.prompted), key=lambda reply: reply.seq)
            sending = any(reply.state in IN_OUTBOX for reply in replies)
            arrival = record.id, body.message, record.duplicates, record.received
            return Progress(*arrival, record.state, record.owner, _sent(replies), sending)

        return await self._store.view(read)

    async def is_under_way(self, key: str) -> bool:
        """Whether the message is queued, running, or having a reply sent. This is much cheaper than `progress`."""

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
            return [await tx.queue_length(session) for session in sessions]

        return await self._store.view(read)

    async def recent(self, session: str, limit: int, *, since: int = 0, before: int = START) -> list[Arrival]:
        """A session's latest messages, oldest first."""
        if (since, before) == (0, START):  # an ack may wait for this, so it must not queue behind a search
            records = await self._store.view(lambda tx: tx.find(Record, "session", session, limit, newest=True))
        else:
            records = await self._store.page(Record, Filter(session=session, since=since, before=before), limit)
        found = await self._store.with_bodies(records[::-1])
        return [Arrival(record.id, body.message, record.duplicates, record.received) for record, body in found]

    async def recent_keys(self, session: str, limit: int) -> list[tuple[int, str]]:
        """The `seq` and key of a session's latest messages, oldest first. Unlike `recent`, it reads no content."""
        records = await self._store.page(Record, Filter(session=session), limit)
        return [(record.id, record.key) for record in reversed(records)]

    async def replies(self, session: str, after: int, limit: int) -> list[SentReply]:
        return _sent(await self._store.view(lambda tx: tx.sent_replies(session, after, limit)))

    async def with_buttons(self, session: str, up_to: int) -> list[SentReply]:
        """Return the replies with buttons among the session's latest 50, up to the `seq` given."""
        recent = await self._store.view(lambda tx: tx.find(StoredReply, "session", session, 50, newest=True))
        return _sent([reply for reply in recent if reply.choices and reply.seq <= up_to])

    async def decisions(self, replies: list[SentReply]) -> dict[int, str]:
        """Return the text that replaces the buttons of each reply whose question has closed, by the reply's `seq`."""

        async def read(tx: Tx) -> dict[int, str]:
            found = {}
            for reply in await tx.get_many(StoredReply, [reply.id for reply in replies]):
                question = await tx.get(Question, reply.question)
                if question and question.state != "open":
                    by = not question.own and question.decision and question.decision.by_name
                    decision = showing.decision_text(question, reply, await tx.profile(reply.channel))
                    found[reply.seq] = f"{decision} · {by}" if by else decision
            return found

        return await self._store.view(read)

    async def file(self, session: str, reply_id: str) -> tuple[FileRef, AsyncIterator[bytes]] | None:
        """The file of a reply that has been sent to this session, and its content."""

        async def read(tx: Tx) -> FileRef | None:
            reply = await tx.get(StoredReply, reply_id)
            file = reply.file if reply and reply.session == session and reply.state == "done" else None
            return file if file and await tx.get(StoredFile, file.id) else None

        file = await self._store.view(read)
        return (file, read_chunks(self._store, file)) if file else None

    async def bytes_to_store(self, key: str, files: list[File]) -> int:
        """How much `store_files` would add. An earlier attempt at the same message may have stored the files."""

        async def read(tx: Tx) -> int:
            if await keys.live_record(tx, key):
                return 0
            refs = {ref.id: ref for ref in (reference(file, key) for file in files)}
            stored = {file.id for file in await tx.get_many(StoredFile, [*refs])}
            return sum(ref.size for ref in refs.values() if ref.id not in stored)

        return await self._store.view(read) if files else 0

    async def store_files(self, key: str, files: list[File]) -> list[FileRef]:
        """Store the uploads of a message that is about to be admitted, and return its `Message.stored_files`.

        The same bytes under the same key are stored once. Unless the message is admitted, they go after an hour.
        """
        refs = [reference(file, key) for file in files]
        if files and not await self._store.view(lambda tx: keys.live_record(tx, key)):
            for file, ref in zip(files, refs, strict=True):
                await save_file(self._store.transact, file, ref)
        return refs

    async def upload(self, session: str, seq: int, number: int) -> tuple[FileRef, AsyncIterator[bytes]] | None:
        """One of the `stored_files` of a message of this session, and its content."""

        async def read(tx: Tx) -> FileRef | None:
            body = await tx.get(Body, seq)
            files = body.inbound.stored_files if body and body.inbound and body.inbound.session == session else []
            return files[number] if number < len(files) and await tx.get(StoredFile, files[number].id) else None

        file = await self._store.view(read)
        return (file, read_chunks(self._store, file)) if file else None

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        """Read an attachment whose `ref` is the id of a stored file. An adapter's `download` can call this."""
        stored = await self._store.view(lambda tx: tx.get(StoredFile, attachment.ref))
        if stored and stored.size > limit:
            raise TooLarge("the file is too large")
        with suppress(LookupError):
            if stored:
                file = FileRef(stored.id, attachment.name, attachment.mime_type, stored.size)
                return b"".join([chunk async for chunk in read_chunks(self._store, file)])
        raise Never("the file has been deleted with its message")

    async def skips_queue(self, channel: str, message: Message) -> bool:
        """Whether this account would take the message as a command or an answer, which needs no room in the queue."""
        addressed = msgspec.structs.replace(message, channel=channel)
        return await self._store.view(lambda tx: classify.skips_queue(tx, addressed))

    async def spellings(self, channel: str, command: str) -> list[str]:
        """The texts that this account obeys as `new` or `stop`. Empty if its agent does not have the command."""
        profile = await self._store.view(lambda tx: tx.profile(channel))
        return [text for text, name in profile.commands.items() if name == command and len(text) <= commands.LONGEST]

    async def show_draft(self, session: str, draft: str) -> None:
        """Pass a preview's text to all who watch the session, as their wakeup's `draft`."""
        await self._store.share_draft(session, draft)

    async def activity(self, session: str) -> Activity:
        for record in await self._store.view(lambda tx: tx.find(Record, "queue", session, 1)):
            if record.state == "running":
                return Activity("working", record.key)
            return Activity("unreachable" if record.unreachable_since else "queued", record.key)
        return Activity("idle")


def _sent(replies: list[StoredReply]) -> list[SentReply]:
    return [
        SentReply(
            seq=reply.seq,
            key="" if reply.outbox else reply.message_key,
            text=before(names(reply.mentions), reply.as_text),
            id=reply.id,
            file=reply.file,
            question=reply.question,
            choices=reply.choices,
            prompt=before(names(reply.mentions), reply.text if reply.choices else reply.as_text),
            is_notice=reply.kind in ("notice", "apology"),
            time=reply.changed_at,
        )
        for reply in replies
        if reply.state == "done" and not reply.erased
    ]
