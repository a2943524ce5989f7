"""Questions to a sender, and which message answers them."""

import unicodedata

from ..model.documents import Action, Note, Question, Record
from ..model.message import Message
from ..support.ids import derive
from . import outbox, session_queue
from .tx import Tx

SENDING_PAUSE = 0.05
_YES = "yes y yeah yep ok okay sure approve approved confirm confirmed"
_YES += " 是 是的 好 好的 可以 行 对 同意 确认 确定 批准 對 確認 確定"
_NO = "no n nope cancel stop deny reject 否 不 不是 不要 不行 不好 不用 不可以 不同意 不对 取消 拒绝 不對 拒絕"
_VERDICTS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)


def verdict(text: str) -> bool | None:
    """True for a yes, False for a no, None for anything else."""
    if len(text) > 100:
        return None
    letters = unicodedata.normalize("NFKC", text).casefold()
    stray = "".join(c for c in set(letters) if c.isspace() or c in "~`" or unicodedata.category(c)[0] in "PC")
    return _VERDICTS.get(letters.strip(stray))


def floor_of(message: Message) -> str:
    return derive("floor", message.session, message.sender)


async def floor_is_taken(tx: Tx, record: Record) -> bool:
    floor = await tx.get(Note, floor_of(record.message))
    return floor is not None and floor.value[0] != record.id


async def ask(tx: Tx, record: Record, question: Question | None, parts: list[str], timeout: float) -> None:
    """End a run that stopped to ask, or (with no question) to let its sender's open question go first."""
    record.floor = floor_of(record.message)
    floor = await tx.get(Note, record.floor) or Note(record.floor, [])
    if record.id not in floor.value:
        floor.value.append(record.id)
        tx.put(floor)
    if floor.value[0] != record.id:
        await session_queue.wait_for_answer(tx, record, "behind the sender's open question", until=None)
    elif question is None:  # it closed in the meantime
        session_queue.run_again(tx, record)
    else:
        question.reply_id = await outbox.post(tx, record, "question", question.id, parts)
        record.questions.append(question)
        await session_queue.wait_for_answer(tx, record, "for an answer", until=tx.now + timeout)


async def answered_by(tx: Tx, message: Message, received: float) -> tuple[Record | None, bool]:
    """The record whose open question this message answers, and whether that question has surely left."""
    floor = await tx.get(Note, floor_of(message))
    record = await tx.need(Record, floor.value[0]) if floor else None
    if record is None or record.state != "waiting" or record.due is None or record.due <= received:
        return None, True
    reply = await tx.get(Action, record.questions[-1].reply_id)
    if reply is None or reply.state == "failed" or (reply.state == "queued" and not reply.doubt_since):
        return None, True
    # From the start of the sending, since the answer can overtake the platform's response.
    attempts = (step.at for step in reversed(reply.steps) if step.what == "started")
    asked_at = reply.doubt_since or next(attempts, reply.queued_at)
    # A "yes" typed before the question can be delivered after it. Some platforms date only to the second.
    written = received if message.sent_at is None else message.sent_at + (0.001 if message.sent_at % 1 else 1)
    if min(received, written) < asked_at:
        return None, True
    return record, reply.state != "started" or bool(reply.doubt_since)


async def take_deferred(tx: Tx, record: Record) -> bool:
    """At the turn of a message that came while a question was being sent. True if it is an ordinary message."""
    message = record.message
    asker, sure = await answered_by(tx, message, record.received)
    if asker and not sure:
        record.due = tx.now + SENDING_PAUSE
        tx.put(record)
        return False
    record.may_answer = False
    if asker is None:
        return True
    record.owner = asker.key
    if await answer(tx, asker, message):
        await session_queue.finish(tx, record, "done", f"answered {asker.key}")
    else:
        await session_queue.yield_turn(tx, record)
    return False


async def answer(tx: Tx, record: Record, message: Message) -> bool:
    """Close the record's question. False if the message has more to say, and must also run by itself."""
    question = record.questions[-1]
    question.answer = message.text
    if message.route_expires:
        record.route = message.route
    await session_queue.requeue(tx, record, f"answered by {message.key}")
    if question.approval:
        return verdict(message.text) is not None
    return not message.attachments  # `ask` returns only text


async def expire(tx: Tx, record: Record) -> None:
    record.questions[-1].answer = ""
    await outbox.withdraw(tx, record.questions[-1].reply_id, "the question expired before it could be sent")
    await session_queue.requeue(tx, record, "the question expired")
