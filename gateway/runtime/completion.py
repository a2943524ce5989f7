"""Fetches what a message only points to, such as a quote. That happens when its run starts, never before its ack."""

import asyncio
import functools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from msgspec.structs import replace

from ..channel.channel import Channel
from ..ledger.inbox import runs, threads
from ..ledger.tx import Tx
from ..model.documents import Body, Record, StoredReply
from ..model.message import Message, as_text
from ..store.lease import Lease
from ..support.errors import PlatformError
from ..support.logs import log, trace

TIMEOUT = 10
UNAVAILABLE_QUOTE = "[a quoted message that could not be fetched]"


class _Thread(NamedTuple):
    view: threads.View
    root: Message | None  # only for the first message of a conversation; its `quoted` is the root's text
    others: list[Message] | None  # None if they could not be read


def _is_partial(message: Message) -> bool:
    return message.partial or bool(message.quoted_id and not message.quoted)


def is_incomplete(body: Body) -> bool:
    message = body.message
    return bool(message.thread or body.merged) or _is_partial(message)


async def complete(lease: Lease[Record], channel: Channel, body: Body) -> None:
    """Fetch the missing parts of a message and store them, so that every entry sees the same message."""
    thread = await _read_thread(lease, channel, body)
    partial = [*filter(_is_partial, (body.message, *body.merged))]
    if not (thread or partial):
        return
    for message in partial:
        if message.quoted_id:  # a platform may give only a placeholder for a card of ours
            reply = await lease.store.view(functools.partial(_quoted_reply, message=message))
            if reply:
                message.quoted = (reply.text if reply.choices else reply.as_text) or message.quoted
    await asyncio.gather(*(fetch(channel, message) for message in partial if message.partial))

    async def store(tx: Tx) -> Message:
        await runs.require_lease(tx, lease.item)
        await tx.need(Body, body.id)
        for message in filter(_is_partial, (body.message, *body.merged)):
            message.quoted = await _quoted_text(tx, message) or UNAVAILABLE_QUOTE
        whole = await _with_thread(tx, body.message, thread) if thread else body.message
        tx.put(replace(body, inbound=whole))
        return whole

    body.inbound = await lease.write(store)


async def _read_thread(lease: Lease[Record], channel: Channel, body: Body) -> _Thread | None:
    """Fetch what was said in a message's thread. Returns None if there is nothing to add to the message."""
    message, record, can_read = body.message, lease.item, channel.can("read_thread")
    has_begun = message.is_thread_read or record.waits or record.has_steps
    if has_begun or not (message.thread and (message.thread_root or can_read)):
        return None

    async def look(tx: Tx) -> tuple[threads.View, Message | None]:
        view = await threads.view_of(tx, record, message)
        return view, await _stored_root(tx, view, message)

    view, root = await lease.write(look)
    # Every message of a direct chat reaches us, so only its root can be missing.
    is_worth_reading = can_read and (message.group or bool(root and not root.quoted))
    if not (root or is_worth_reading):
        return None
    said = await _fetch_thread(channel, message) if is_worth_reading else []
    if root and (found := next((one for one in said or () if one.id == root.id), None)):
        root = replace(found, quoted=root.quoted or as_text(found))
    elif root and not root.quoted and not can_read:  # a quote has no author, so it is the last resort
        await fetch(channel, asked := replace(message, text="", quoted="", attachments=[], quoted_id=root.id))
        root.quoted, root.attachments = asked.quoted, asked.attachments
    own = {message.thread_root, message.id, *(later.id for later in body.merged)}
    return _Thread(view, root, said and [one for one in said if one.id not in own])


async def _stored_root(tx: Tx, view: threads.View, message: Message) -> Message | None:
    """What the store knows of the thread's root, or None if the agent does not need the root."""
    if not (message.thread_root and view.lacks_root):
        return None
    opener = await threads.record_of(tx, message, message.thread_root)
    if opener and opener.thread == message.thread and not (view.is_apart and opener.sender != message.sender):
        return None
    text = await _quoted_text(tx, replace(message, quoted_id=message.thread_root))
    place = {"provider": message.provider, "account_id": message.account_id, "session_key": message.session_key}
    root = Message(**place, id=message.thread_root, quoted=text)  # type: ignore[arg-type]
    if opener and text and message.group:  # so that erasing its author reaches the copy
        root.sender, root.sent_at = opener.sender, opener.received
    return root


async def _with_thread(tx: Tx, message: Message, thread: _Thread) -> Message:
    """The message with what was said before it. The root counts as quoted, whoever wrote it: the sender chose it."""
    message, root = replace(message, is_thread_read=True), thread.root
    if root and not await threads.is_withdrawn(tx, message, root):
        message.attachments = message.attachments + root.attachments
        if is_quoted := not (message.quoted_id or message.quoted):
            message.quoted = root.quoted
        if root.sender and not await tx.reply_known_as(root.id):
            files = [file.ref for file in root.attachments]
            message.earlier = [replace(threads.remark_of(root, root.quoted), is_quoted=is_quoted, files=files)]
    if thread.others is None:
        message.earlier_note, message.thread_read_failed = threads.UNREAD, True
    else:
        await threads.add_remarks(tx, thread.view, message, thread.others)
    return message


@asynccontextmanager
async def _attempt(message: Message) -> AsyncIterator[None]:
    """Limit a call to the platform, and only log its failure, since the message runs all the same."""
    try:
        async with asyncio.timeout(TIMEOUT):
            yield
    except PlatformError as error:
        log.warning("fetch_failed", key=message.key, reason=str(error))
    except Exception as error:
        log.warning("fetch_failed", key=message.key, **trace(error))


async def _fetch_thread(channel: Channel, message: Message) -> list[Message] | None:
    async with _attempt(message):
        thread = await channel.adapter.read_thread(message)
        return [replace(said, outsider=not channel.adapter.host.allows(said)) for said in thread]
    return None


async def fetch(channel: Channel, message: Message) -> None:
    async with _attempt(message):
        await channel.adapter.complete(message)
    message.partial = False


async def _quoted_reply(tx: Tx, message: Message) -> StoredReply | None:
    """Return the reply that the message quotes, if the bot sent it to this chat."""
    reply = await tx.reply_known_as(message.quoted_id)
    return reply if reply and reply.session in message.sessions else None


async def _quoted_text(tx: Tx, message: Message) -> str:
    """Return the text that the message quotes, if the store has it from this session."""
    if reply := await _quoted_reply(tx, message):
        return reply.summary
    record = await threads.record_of(tx, message, message.quoted_id)
    if record is None or record.kind in ("recalled", "erased"):
        return ""
    body = await tx.get(Body, ((await tx.newest(record.edit.key) if record.edit else None) or record).id)
    return as_text(replace(body.message, quoted="")) if body else ""
