"""Replies: stored first, sent in order, each part at most once."""

from typing import Any, NamedTuple

from ..model.documents import IN_OUTBOX, ActionState, Body, Event, Question, Record, Reply
from ..model.message import Receipt
from ..support.errors import Fenced
from ..support.ids import derive
from .tx import Tx

RETRY_FOR = 24 * 3600
MAX_DELAY = 3600  # whatever a platform asks for
SECOND_DEVICE = 5  # seconds in which a receipt of failure may be followed by one of delivery


class Content(NamedTuple):
    name: str  # reply, question or notice
    step: str
    parts: list[str]
    digest: str = ""
    question: int = 0


async def post(tx: Tx, record: Record, content: Content, showing: int | str = "") -> list[str]:
    """Store a reply unless it is stored already, and return its parts' ids. Another `showing` is sent anew."""
    step = f"{content.step} {showing}" if showing else content.step
    ids = [derive(record.id, record.key, content.name, step, number) for number in range(len(content.parts))]
    if not ids or await tx.get(Reply, ids[0]):
        return ids
    route = await _route(tx, record)
    for number, (id, text) in enumerate(zip(ids, content.parts, strict=True)):
        reply = Reply(
            id=id,
            seq=await tx.next_id(),
            name=content.name,
            record_id=record.id,
            message_key=record.key,
            channel=record.channel,
            state="queued",
            text=text,
            route=route,
            to=record.sender,
            thread=record.thread,
            step=content.step,
            digest=content.digest,
            part=number,
            question=content.question,
        )
        await enqueue(tx, reply, behind_another=number > 0)
    return ids


async def _route(tx: Tx, record: Record) -> dict[str, Any]:
    return record.route or (await tx.need(Body, record.id)).message.route


async def post_copies(tx: Tx, record: Record, ids: list[str], showing: int) -> list[str]:
    """Show stored parts again. Returns the ids of the copies."""
    calls: list[Content] = []
    for reply in await tx.get_many(Reply, ids):
        if reply.part == 0:
            calls.append(Content(reply.name, reply.step, [], reply.digest, reply.question))
        calls[-1].parts.append(reply.text)
    return [id for number, call in enumerate(calls) for id in await post(tx, record, call, f"{showing} {number}")]


async def notify(tx: Tx, record: Record, notice: str) -> None:
    """Tell the sender what became of their message, once whatever becomes of it later."""
    await post(tx, record, Content("notice", "", (await tx.profile(record.channel)).notices.get(notice, [])))


async def tell_of_refusal(tx: Tx, reply: Reply) -> None:
    """Once for a message, and never of a notice."""
    if reply.state == "failed" and reply.name != "notice" and (record := await tx.get(Record, reply.record_id)):
        await post(
            tx, record, Content("notice", "refused", (await tx.profile(record.channel)).notices.get("refused", []))
        )


async def enqueue(tx: Tx, reply: Reply, reason: str = "", *, behind_another: bool = False) -> None:
    busy = behind_another or await tx.outbox_head(reply.session)
    reply.enter("queued", tx.now, reason)
    reply.queued_at, reply.doubt_since, reply.receipt = tx.now, None, ""
    reply.due = None if busy else tx.now
    tx.put(reply)


async def close(tx: Tx, reply: Reply, state: ActionState, reason: str = "", pause: float = 0) -> None:
    """The session's next reply gets the turn, after `pause` seconds."""
    had_turn = reply.state in IN_OUTBOX and reply.due is not None
    reply.enter(state, tx.now, reason)
    reply.dismissed = (reply.name, reply.step) == ("notice", "refused")  # the refused reply needs a person already
    tx.put(reply)
    if had_turn and (following := await tx.outbox_head(reply.session)):
        following.due = tx.now + pause
        tx.put(following)
    if state == "failed" and (record := await tx.get(Record, reply.record_id)) and record.question and record.due:
        record.due = min(record.due, tx.now + (SECOND_DEVICE if reply.receipt else 0))  # its question may be lost
        tx.put(record)


async def any_failed(tx: Tx, ids: list[str]) -> bool:
    return any(reply.state == "failed" for reply in await tx.get_many(Reply, ids))


async def withdraw(tx: Tx, reply_id: str, reason: str, *, dismissed: bool = False) -> None:
    reply = await tx.get(Reply, reply_id)
    if reply and reply.state == "queued":
        await close(tx, reply, "unknown" if reply.doubt_since else "failed", reason)
        if dismissed:
            reply.dismissed = True
            tx.put(reply)


async def claim(tx: Tx, lane: str, limit: int) -> tuple[list[tuple[Reply, None]], float]:
    """Record the intent to send what is due. Also returns the seconds until more is."""
    replies = []
    for reply in await tx.due(Reply, lane, limit):
        if await question_is_closed(tx, reply):
            await withdraw(tx, reply.id, "the question is closed, or a reply that it covers has failed")
            continue
        reply.enter("started", tx.now)
        reply.attempts += 1
        reply.due = tx.now + tx.lease
        tx.put(reply)
        replies.append((reply, None))
    return replies, await tx.next_due(Reply, lane)


async def held(tx: Tx, claimed: Reply) -> Reply:
    reply = await tx.get(Reply, claimed.id)
    if reply is None or reply.state != "started" or reply.attempts != claimed.attempts:
        raise Fenced("this reply has been settled or taken over")
    return reply


async def settle(
    tx: Tx, claimed: Reply, state: ActionState, reason: str = "", platform_id: str = "", pause: float = 0
) -> Reply:
    if (reply := await tx.get(Reply, claimed.id)) and reply.receipt and reply.attempts == claimed.attempts:
        return reply  # a receipt overtook the platform's response
    reply = await held(tx, claimed)
    reply.platform_id = platform_id
    await close(tx, reply, "unknown" if state == "failed" and reply.doubt_since else state, reason, pause)
    return reply


async def postpone(tx: Tx, claimed: Reply, reason: str, delay: float, doubtful: bool) -> None:
    """Put a started reply back, keeping its turn. With `doubtful`, the attempt may have arrived."""
    reply = await held(tx, claimed)
    if doubtful:
        reply.doubt_since = reply.doubt_since or reply.timeline[-1].at
    reply.enter("queued", tx.now, reason)
    reply.due = tx.now + min(delay, MAX_DELAY)
    tx.put(reply)


async def take_receipt(tx: Tx, channel: str, receipt: Receipt) -> Reply | None:
    """Returns the reply if its state changed. Receipts come repeated and in any order."""
    reply = await tx.get(Reply, receipt.reply_id) if receipt.reply_id else None
    if reply is None and receipt.platform_id:
        reply = await tx.reply_known_as(receipt.platform_id)
    if reply is None or reply.channel.partition("/")[0] != channel.partition("/")[0]:
        return None
    # With several devices a message can be both delivered and failed; it was delivered.
    rank = ("", "sent", "failed", "delivered").index
    if rank(receipt.status) <= rank(reply.receipt):
        return None
    if receipt.status != "delivered" and _is_of_an_earlier_attempt(receipt, reply):
        return None
    reply.receipt, reply.platform_id = receipt.status, receipt.platform_id or reply.platform_id
    if receipt.retry and receipt.status == "failed" and tx.now - reply.timeline[0].at < RETRY_FOR:
        await _send_later(tx, reply, receipt.reason)
        return reply
    state: ActionState = "failed" if receipt.status == "failed" else "done"
    if state == reply.state:
        reply.timeline.append(Event(tx.now, receipt.status, receipt.reason))
        tx.put(reply)
        return None
    await close(tx, reply, state, receipt.reason or f"the platform reports it {receipt.status}")
    if not receipt.unreachable:
        await tell_of_refusal(tx, reply)
    return reply


def _is_of_an_earlier_attempt(receipt: Receipt, reply: Reply) -> bool:
    if receipt.platform_id and receipt.platform_id in (reply.platform_id, *reply.replaces):
        return receipt.platform_id in reply.replaces
    # The claim that follows an attempt in doubt sends nothing.
    made = sum(step.what == "started" and step.at <= (reply.doubt_since or step.at) for step in reply.timeline)
    return receipt.status == "failed" and 0 < receipt.attempt < made


async def _send_later(tx: Tx, reply: Reply, reason: str) -> None:
    reply.replaces += [reply.platform_id] if reply.platform_id else []
    if reply.state in IN_OUTBOX:
        has_turn = reply.due is not None
        reply.enter("queued", tx.now, reason)
        reply.receipt, reply.doubt_since = "", None
    else:
        await enqueue(tx, reply, reason)
        has_turn = reply.due is not None
    if has_turn:
        reply.due = tx.now + 4 ** min(reply.attempts - 1, 4)
    tx.put(reply)


async def question_is_closed(tx: Tx, reply: Reply) -> bool:
    """Whether this puts a question that cannot be answered. Shown now, its answer would go to another."""
    question = await tx.get(Question, reply.question) if reply.question else None
    return question is not None and (question.state != "open" or await any_failed(tx, question.context))
