"""Replies: stored first, sent in order, each part at most once."""

from ..model.documents import IN_OUTBOX, Action, ActionState, Record, Step, send_lane
from ..model.message import Receipt
from ..support.errors import Fenced
from ..support.ids import derive
from .tx import Tx

NO_ACCOUNT = "its account is not in the configuration"
MAX_DELAY = 3600  # whatever a platform asks for


async def post(tx: Tx, record: Record, name: str, key: str, parts: list[str], digest: str = "") -> str:
    """Store a reply, unless the record has one of this name and key already. Returns the last part's id."""
    ids = [derive(record.id, record.key, name, key, number) for number in range(len(parts))]
    if not ids or await tx.get(Action, ids[0]):
        return ""
    route = record.route or record.message.route
    for id, text in zip(ids, parts, strict=True):
        reply = Action(
            id=id,
            seq=await tx.next_id(),
            kind="reply",
            name=name,
            key=key,
            scope="message",
            record_id=record.id,
            message_key=record.key,
            channel=record.channel,
            state="queued",
            text=text,
            digest=digest,
            route=route,
        )
        if record.channel in tx.rules.channels:
            await enqueue(tx, reply, behind_another=id != ids[0])
        else:
            reply.enter("failed", tx.now, NO_ACCOUNT)
            tx.put(reply)
    return ids[-1]


async def notify(tx: Tx, record: Record, notice: str) -> None:
    """Tell the sender what became of their message, once whatever becomes of it later."""
    if rules := tx.rules.channels.get(record.channel):
        await post(tx, record, "notice", "", rules.notices.get(notice, []))


async def enqueue(tx: Tx, reply: Action, reason: str = "", *, behind_another: bool = False) -> None:
    busy = behind_another or await tx.outbox_head(reply.session)
    reply.enter("queued", tx.now, reason)
    reply.queued_at, reply.doubt_since, reply.receipt = tx.now, None, ""
    reply.due = None if busy else tx.now
    tx.put(reply)


async def close(tx: Tx, reply: Action, state: ActionState, reason: str = "", pause: float = 0) -> None:
    """The session's next reply gets the turn, after `pause` seconds."""
    had_turn = reply.state in IN_OUTBOX and reply.due is not None
    reply.enter(state, tx.now, reason)
    tx.put(reply)
    if had_turn and (following := await tx.outbox_head(reply.session)):
        following.due = tx.now + pause
        tx.put(following)


async def withdraw(tx: Tx, reply_id: str, reason: str) -> None:
    reply = await tx.get(Action, reply_id)
    if reply and reply.state == "queued":
        await close(tx, reply, "unknown" if reply.doubt_since else "failed", reason)


async def claim(tx: Tx, limit: int, channel: str) -> tuple[list[Action], float]:
    """Record the intent to send what is due. Also returns the seconds until more is."""
    replies = []
    for reply in await tx.due(Action, send_lane(channel), limit):
        if await question_is_closed(tx, reply):
            await withdraw(tx, reply.id, "the question was closed before this could be sent")
            continue
        reply.enter("started", tx.now)
        reply.attempts += 1
        reply.due = tx.now + tx.lease
        tx.put(reply)
        replies.append(reply)
    return replies, await tx.next_due(Action, send_lane(channel))


async def held(tx: Tx, claimed: Action) -> Action:
    reply = await tx.get(Action, claimed.id)
    if reply is None or reply.state != "started" or reply.attempts != claimed.attempts:
        raise Fenced("this reply has been settled or taken over")
    return reply


async def settle(
    tx: Tx, claimed: Action, state: ActionState, reason: str = "", platform_id: str = "", pause: float = 0
) -> Action:
    if (reply := await tx.get(Action, claimed.id)) and reply.receipt and reply.attempts == claimed.attempts:
        return reply  # a receipt overtook the platform's response
    reply = await held(tx, claimed)
    reply.platform_id = platform_id
    await close(tx, reply, "unknown" if state == "failed" and reply.doubt_since else state, reason, pause)
    return reply


async def postpone(tx: Tx, claimed: Action, reason: str, delay: float, doubtful: bool) -> None:
    """Put a started reply back, keeping its turn. With `doubtful`, the attempt may have arrived."""
    reply = await held(tx, claimed)
    if doubtful:
        reply.doubt_since = reply.doubt_since or reply.steps[-1].at
    reply.enter("queued", tx.now, reason)
    reply.due = tx.now + min(delay, MAX_DELAY)
    tx.put(reply)


async def take_receipt(tx: Tx, channel: str, receipt: Receipt) -> Action | None:
    """Returns the reply if its state changed. Receipts come repeated and in any order."""
    reply = await tx.get(Action, receipt.reply_id) if receipt.reply_id else None
    if reply is None and receipt.platform_id:
        reply = await tx.reply_known_as(receipt.platform_id)
    if reply is None or reply.kind != "reply" or reply.channel.partition("/")[0] != channel.partition("/")[0]:
        return None
    # With several devices a message can be both delivered and failed; it was delivered.
    rank = ("", "sent", "failed", "delivered").index
    if rank(receipt.status) <= rank(reply.receipt):
        return None
    if receipt.status != "delivered" and receipt.platform_id and receipt.platform_id in reply.replaces:
        return None
    reply.receipt, reply.platform_id = receipt.status, receipt.platform_id or reply.platform_id
    state: ActionState = "failed" if receipt.status == "failed" else "done"
    if state == reply.state:
        reply.steps.append(Step(tx.now, receipt.status, receipt.reason))
        tx.put(reply)
        return None
    await close(tx, reply, state, receipt.reason or f"the platform reports it {receipt.status}")
    return reply


async def question_is_closed(tx: Tx, reply: Action) -> bool:
    """Whether this is a question that is closed. Shown now, its answer would go to another."""
    if reply.name != "question":
        return False
    record = await tx.need(Record, reply.record_id)
    return any(question.id == reply.key and question.answer is not None for question in record.questions)
