"""Fetches what a message only points to, such as a quote. That happens when its run starts, never before its ack."""

import asyncio
import functools

from msgspec.structs import replace

from ..channel.channel import Channel
from ..ledger.inbox import conversations, runs
from ..ledger.tx import Tx
from ..model.documents import Body, Record, Reply
from ..model.message import Message, as_text
from ..store.lease import Lease
from ..support.errors import PlatformError
from ..support.ids import join
from ..support.logs import log, trace

TIMEOUT = 10
UNAVAILABLE_QUOTE = "[a quoted message that could not be fetched]"


def _is_partial(message: Message) -> bool:
    return message.partial or bool(message.quoted_id and not message.quoted)


def is_incomplete(body: Body) -> bool:
    message = body.message
    return bool(message.thread_root or body.merged) or _is_partial(message)


async def complete(lease: Lease[Record], channel: Channel, body: Body) -> None:
    """Fetch the missing parts of a message and store them, so that every entry sees the same message."""
    has_root = await _quote_thread_root(lease, channel, body.message) if body.message.thread_root else False
    partial = [*filter(_is_partial, (body.message, *body.merged))]
    if not (has_root or partial):
        return
    for message in partial:
        if message.quoted_id:  # a platform may give only a placeholder for a card of ours
            reply = await lease.store.view(functools.partial(_quoted_reply, message=message))
            if reply:
                message.quoted = (reply.text if reply.choices else reply.as_text) or message.quoted
    await asyncio.gather(*(_fetch(channel, message) for message in partial if message.partial))

    async def store(tx: Tx) -> None:
        await runs.require_lease(tx, lease.item)
        await tx.need(Body, body.id)
        for message in filter(_is_partial, (body.message, *body.merged)):
            message.quoted = await _quoted_text(tx, message) or UNAVAILABLE_QUOTE
        tx.put(body)

    await lease.write(store)


async def _quote_thread_root(lease: Lease[Record], channel: Channel, message: Message) -> bool:
    """Give the first message of a topic the topic's root as its quote. Returns False for any other message."""
    root = replace(message, text="", quoted="", attachments=[], quoted_id=message.thread_root)

    async def is_first(tx: Tx) -> bool:
        opener = await tx.newest(f"{message.session}|{join(message.thread_root)}")
        root.quoted = await _quoted_text(tx, root)
        return not ((opener and opener.thread == message.thread) or (await conversations.of(tx, lease.item)).turns)

    if lease.item.attempts > 1 or message.quoted_id or not await lease.write(is_first):
        return False
    if not root.quoted:
        await _fetch(channel, root)
    message.quoted, message.attachments = root.quoted, message.attachments + root.attachments
    return True


async def _fetch(channel: Channel, message: Message) -> None:
    try:
        async with asyncio.timeout(TIMEOUT):
            await channel.adapter.complete(message)
    except PlatformError as error:
        log.warning("fetch_failed", key=message.key, reason=str(error))
    except Exception as error:
        log.warning("fetch_failed", key=message.key, **trace(error))
    message.partial = False


async def _quoted_reply(tx: Tx, message: Message) -> Reply | None:
    """Return the reply that the message quotes, if the bot sent it to this chat."""
    reply = await tx.reply_known_as(message.quoted_id)
    return reply if reply and reply.session in message.sessions else None


async def _quoted_text(tx: Tx, message: Message) -> str:
    """Return the text that the message quotes, if the store has it from this session."""
    if reply := await _quoted_reply(tx, message):
        return reply.summary
    record = await tx.newest(f"{message.session}|{join(message.quoted_id)}")
    if record is None or record.kind == "recalled":
        return ""
    body = await tx.get(Body, ((await tx.newest(record.edit.key) if record.edit else None) or record).id)
    return as_text(replace(body.message, quoted="")) if body else ""
