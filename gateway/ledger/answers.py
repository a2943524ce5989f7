"""Whether a message answers a question. A yes counts only if it provably belongs to that question."""

import math
import re
from enum import Enum, auto
from typing import NamedTuple

from ..model.answers import is_explicit
from ..model.documents import Body, Question, Record, Reply
from ..model.message import Message
from ..support.ids import join
from . import outbox, questions, session_queue
from .tx import Tx

SENDING_PAUSE = 0.05
RECENT_ARRIVALS, RECENT_SECONDS = 50, 600  # from which the platform's clock is compared with ours
RECENT_REPLIES = 200


class Meaning(Enum):
    UNDECIDED = auto()  # the question is being sent, and may yet turn out not to have left
    ANSWER = auto()
    UNCLEAR = auto()  # it may have been meant for something else
    OTHER_TALK = auto()  # it refuses an approval, and is a message of its own


class _Quote(Enum):
    NOTHING = auto()
    THE_QUESTION = auto()
    SOMETHING_ELSE = auto()
    UNIDENTIFIED = auto()


class Match(NamedTuple):
    question: Question
    meaning: Meaning


async def match(tx: Tx, record: Record, message: Message) -> Match | None:
    """What an arriving or deferred message means for its sender's open question, if anything."""
    question = await _open_to(tx, record, message)
    if question is None:
        return None
    shown = await tx.need(Reply, question.parts[-1])
    if not await _is_written_after(tx, record, message, shown):
        return None
    if (shown.state == "started" and not shown.doubt_since) or (question.deferred and not record.may_answer):
        return Match(question, Meaning.UNDECIDED)
    if await outbox.any_failed(tx, question.context + question.parts):
        return None

    replies = await tx.recent_replies(record.session, RECENT_REPLIES)
    quote = await _identify_quote(tx, message, question, replies)
    belongs = quote is _Quote.THE_QUESTION or (
        quote is _Quote.NOTHING and _is_last_said(record, message, shown, replies)
    )
    verdict = tx.rules.vocabulary.verdict(message.text)
    if verdict and shown.state != "done" and quote is _Quote.NOTHING and message.seen is None:
        belongs &= is_explicit(message.text)  # the question may not have arrived
    if question.approval and verdict is not True:
        return Match(question, Meaning.ANSWER if belongs and verdict is False else Meaning.OTHER_TALK)
    if quote is _Quote.SOMETHING_ELSE:
        return None
    return Match(question, Meaning.ANSWER if belongs else Meaning.UNCLEAR)


async def _open_to(tx: Tx, record: Record, message: Message) -> Question | None:
    for question in await tx.open_questions(record.session):
        may_answer = record.sender in question.by and record.received < question.deadline
        if may_answer and (record.thread == question.thread or await _hangs_from(tx, message, question)):
            return question
    return None


async def _hangs_from(tx: Tx, message: Message, question: Question) -> bool:
    """Whether the message is in a topic that begins with the question, or with the message that raised it."""
    if not message.thread_root:
        return False
    root = await tx.reply_known_as(message.thread_root)
    asker = await tx.need(Record, question.record_id)
    return root.question == question.id if root else asker.key == f"{message.session}|{join(message.thread_root)}"


async def _is_written_after(tx: Tx, record: Record, message: Message, shown: Reply) -> bool:
    """From the start of the sending, since an answer can overtake the platform's response."""
    left_at = shown.left_at
    if left_at is None or (record.may_answer and record.received < left_at):
        return False
    if message.seen is not None:
        return message.seen >= shown.seq
    if message.sent_at is None:
        return True
    # A "yes" typed before the question can be delivered after it. Some platforms date only to the second.
    written = message.sent_at + await _clock_gap(tx, record, shown)
    asked = min(left_at, record.received)  # our clock may have been set back since
    return written >= (math.floor(asked) if message.sent_at % 1 else asked - 1)


async def _clock_gap(tx: Tx, record: Record, shown: Reply) -> float:
    """How far our clock is ahead of the platform's, at most: the smallest recent gap from a date to its arrival."""
    recent = await tx.recent_records(record.channel, RECENT_ARRIVALS)
    sample = [record, *await tx.get_many(Record, [shown.record_id])]
    sample += [other for other in recent if other.received > record.received - RECENT_SECONDS]
    return min(other.received - other.sent_at for other in sample if other.sent_at is not None)


async def _identify_quote(tx: Tx, message: Message, question: Question, replies: list[Reply]) -> _Quote:
    if not (message.quoted_id or message.quoted):
        return _Quote.NOTHING
    known = await tx.reply_known_as(message.quoted_id) if message.quoted_id else None
    if known is None and message.quoted_id and await tx.newest(f"{message.session}|{join(message.quoted_id)}"):
        return _Quote.SOMETHING_ELSE
    # Some platforms give a reply no id, and quote its text.
    words = _words(message.quoted)
    quoted = [known] if known else [reply for reply in replies if words and _words(reply.text) == words]
    if quoted and all(reply.question == question.id for reply in quoted):
        return _Quote.THE_QUESTION
    related = any(reply.question == question.id or reply.digest in question.covers for reply in quoted)
    return _Quote.SOMETHING_ELSE if quoted and not related else _Quote.UNIDENTIFIED


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)


def _is_last_said(record: Record, message: Message, shown: Reply, replies: list[Reply]) -> bool:
    """If it may not have arrived, a yes could be a repeat of the yes to the question before it."""

    def is_in_view(reply: Reply) -> bool:
        if message.seen is not None:
            return reply.seq <= message.seen
        return reply.left_at is not None and (not record.may_answer or reply.left_at <= record.received)

    if not replies or replies[-1].seq > shown.seq:  # too much has been said since to tell
        return False
    theirs = [
        r for r in replies if r.to == record.sender and r.thread in (record.thread, shown.thread) and is_in_view(r)
    ]
    if any(reply.seq > shown.seq or _was_resent_after(reply, shown) for reply in theirs):
        return False
    arrived = next((reply for reply in theirs if reply.state == "done"), None)
    return arrived is None or arrived.question in (0, shown.question)


def _was_resent_after(reply: Reply, shown: Reply) -> bool:
    return reply.queued_at > max(shown.queued_at, reply.timeline[0].at)


async def apply(tx: Tx, found: Match, record: Record, message: Message) -> str:
    """Act on a match. Returns what became of the message, or nothing if it must also run by itself."""
    question, meaning = found
    if meaning is Meaning.UNDECIDED:  # it is decided at its turn, so in order of arrival
        record.may_answer = question.deferred = True
        tx.put(question)
        return ""
    record.owner = (await tx.need(Record, question.record_id)).key
    if meaning is Meaning.UNCLEAR:
        await questions.ask_again(tx, question, message)
        outcome = f"the question of {record.owner} was asked again"
    else:
        granted = question.approval and meaning is Meaning.ANSWER and tx.rules.vocabulary.verdict(message.text) is True
        await questions.answer(tx, question, message, granted=granted)
        outcome = f"answered {record.owner}"
    more_than_text = message.attachments or (message.partial and not message.quoted_id)
    return "" if meaning is Meaning.OTHER_TALK or more_than_text else outcome


async def take_deferred(tx: Tx, record: Record) -> bool:
    """At the turn of a message that came while a question was being sent. True if it is an ordinary message."""
    message = (await tx.need(Body, record.id)).message
    found = await match(tx, record, message)
    if found and found.meaning is Meaning.UNDECIDED:
        record.due = tx.now + SENDING_PAUSE
        tx.put(record)
        return False
    record.may_answer = False
    if found is None:
        return True
    if outcome := await apply(tx, found, record, message):
        await session_queue.finish(tx, record, "done", outcome)
    else:
        await session_queue.yield_turn(tx, record)
    return False
