"""Applies a platform's later reports on replies. Receipts can be repeated, and can arrive in any order."""

from ...model.documents import BackOff, StoredReply
from ...model.message import Receipt
from ...model.states import IN_OUTBOX, EffectState
from ..tx import Tx
from . import contacts, files, replies, window
from .sending import RETRY_FOR


async def take(tx: Tx, channel: str, receipt: Receipt) -> StoredReply | None:
    """Apply a receipt to its reply. Returns the reply if its state has changed."""
    reply = await tx.get(StoredReply, receipt.reply_id) if receipt.reply_id else None
    if reply is None and receipt.platform_id:
        reply = await tx.reply_known_as(receipt.platform_id)
    if reply is None or reply.erased or reply.channel.partition("/")[0] != channel.partition("/")[0]:
        return None
    if reply.outbox or receipt.window_closed:  # a person who wrote to us has given their ids already
        await contacts.link(tx, reply, receipt.recipient_ids)
    # With several devices a message can be both delivered and failed; it was delivered.
    rank = ("", "sent", "failed", "delivered").index
    if rank(receipt.status) <= rank(reply.receipt):
        return None
    if receipt.status != "delivered" and _is_of_an_earlier_attempt(receipt, reply):
        return None
    reason = reply.without_addressee(receipt.reason)
    reply.receipt, reply.platform_id = receipt.status, receipt.platform_id or reply.platform_id
    refused = receipt.status == "failed" and receipt.window_closed
    if refused and window.can_wait(reply) and (await tx.profile(reply.channel)).invites:
        reply.retire_platform_id()
        await window.take_refusal(tx, reply, reason)
        return reply
    as_text = receipt.status == "failed" and bool(reply.choices) and not (receipt.retry or receipt.unreachable)
    if as_text:
        reply.choices = []
    if (receipt.retry or as_text) and receipt.status == "failed" and tx.now - reply.seq / 1e6 < RETRY_FOR:
        await _send_later(tx, reply, reason, receipt.needs_mending)
        return reply
    state: EffectState = "failed" if receipt.status == "failed" else "done"
    if state == reply.state:
        reply.note(tx.now, receipt.status, reason)
        tx.put(reply)
        if reply.file:
            await files.release(tx, reply.file)
        return None
    await replies.close(tx, reply, state, reason or f"the platform reports the reply as {receipt.status}")
    if not receipt.unreachable:
        await replies.tell_of_refusal(tx, reply)
    return reply


def _is_of_an_earlier_attempt(receipt: Receipt, reply: StoredReply) -> bool:
    if receipt.platform_id and receipt.platform_id in (reply.platform_id, *reply.replaces):
        return receipt.platform_id in reply.replaces
    # The claim that follows an attempt in doubt sends nothing.
    made = reply.doubtful_attempt if reply.doubt_since else reply.attempts
    return receipt.status == "failed" and 0 < receipt.attempt < made


async def _send_later(tx: Tx, reply: StoredReply, reason: str, needs_mending: bool) -> None:
    reply.retire_platform_id()
    if reply.state in IN_OUTBOX:
        is_at_head = reply.due is not None
        reply.enter("queued", tx.now, reason)
        reply.receipt, reply.doubt_since = "", None
    else:
        await replies.enqueue(tx, reply, reason)
        is_at_head = reply.due is not None
    if is_at_head:
        reply.due = tx.now + 4 ** min(reply.attempts - 1, 4)
        # After a throttle, this wait is the one that the platform asks for.
        reply.back_off = BackOff(tx.now, needs_mending=True) if needs_mending else None
    tx.put(reply)
