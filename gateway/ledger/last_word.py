"""Keeps each conversation's `LastWord`, so that judging a bare answer takes no search through old replies.

What is sent to an address is noted under that address, since its chat may not be known yet. A message names its chat's
addresses, so `around` finds all the notes on one conversation.
"""

from ..model.documents import LastWord, Question, StoredReply, conversation_id
from ..model.message import Message
from .tx import Tx

KEPT_FOR = 7 * 86400  # seconds; an older question needs its code


async def around(tx: Tx, message: Message, thread: str) -> list[LastWord]:
    """Return the `LastWord` of one thread of the message's chat, followed by those of the chat's addresses."""
    ids = [conversation_id(session, thread) for session in ([message.session] if thread else message.sessions)]
    stored = {word.id: word for word in await tx.get_many(LastWord, ids)}
    return [stored.get(id) or LastWord(id) for id in ids]


async def has_asked_lately(tx: Tx, message: Message) -> bool:
    """Whether a question has been open in the message's conversation within the last minute."""
    words = await around(tx, message, message.thread)
    return any(word.open_questions or (word.due or 0) - KEPT_FOR > tx.now - 60 for word in words)


async def _of(tx: Tx, session: str, thread: str) -> LastWord:
    id = conversation_id(session, thread)
    return await tx.get(LastWord, id) or LastWord(id)


def _save(tx: Tx, word: LastWord) -> None:
    word.due = None if word.open_questions else tx.now + KEPT_FOR
    tx.put(word)


async def note_talk(tx: Tx, message: Message) -> None:
    """Record that someone has spoken, so that the open question no longer stands alone."""
    if tx.may_have_open_questions and (word := await _of(tx, message.session, message.thread)).alone:
        word.alone = False
        _save(tx, word)


async def note_reply(tx: Tx, reply: StoredReply) -> None:
    """Record that the bot has spoken. Call this when the platform has accepted a reply, or may have."""
    if not tx.may_have_open_questions or reply.kind == "edit":
        return
    word = await _of(tx, reply.session, reply.thread)
    if not (word.open_questions or reply.question or reply.outbox):
        return  # any question that is asked from now on leaves after it
    question = await tx.get(Question, reply.question) if reply.question else None
    is_first_showing = question is not None and question.left_at is None and reply.id == question.parts[-1]
    if question and is_first_showing:
        question.left_at = tx.now
        tx.put(question)
    word.said_at, word.seq, word.question = tx.now, reply.seq, reply.question if reply.state == "done" else 0
    word.alone = is_first_showing and not reply.doubt_since  # after a doubt, it may have shown long before
    _save(tx, word)


async def note_opened(tx: Tx, question: Question) -> None:
    word = await _of(tx, question.session, question.thread)
    word.open_questions += 1
    _save(tx, word)


async def note_closed(tx: Tx, question: Question, *, may_get_late_yes: bool) -> None:
    word = await _of(tx, question.session, question.thread)
    word.open_questions -= 1
    word.closed_at = max(word.closed_at, tx.now) if may_get_late_yes else word.closed_at
    _save(tx, word)
