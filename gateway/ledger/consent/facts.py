"""Gathers the facts that `verdict.decide` needs.

It writes nothing, and its reads do not grow with the open questions.
"""

import math
from itertools import product
from typing import NamedTuple

from ...model.documents import LastWord, Question, Record, StoredReply, audience
from ...model.message import Message
from ...support.ids import join
from .. import last_word
from ..tx import Tx
from . import naming
from .verdict import Facts, Names, Says, Verdict, decide

QUIET_FOR = 120  # seconds that must pass after one question closes for a bare answer to the next to count
NEWEST = 5  # how many open questions are shown again
RECENT_ARRIVALS, RECENT_SECONDS = 50, 600  # the sample from which a message's delay is estimated


class Hearing(NamedTuple):
    """What a message means for the questions of its chat."""

    verdict: Verdict
    question: Question | None = None  # the question that the message names, or else the sender's own
    says: Says = "text"
    answer: str = ""
    asked: list[Question] = []  # the questions to show again if the answer does not count
    is_by_name: bool = False  # the message names its question


NO_ANSWER = Hearing(Verdict.ORDINARY)


class _Reference(NamedTuple):
    names: Names
    text: str  # without the code
    question: Question | None = None
    by_quote: bool = False


async def hear(tx: Tx, message: Message) -> Hearing:
    """Decide whether a message answers a question, and which."""
    may_name = naming.may_name_a_question(message)
    if not (tx.may_have_open_questions or may_name) or (message.choice and not naming.is_tap(message)):
        return NO_ANSWER  # as for most messages
    asked = [] if message.choice else await open_to_sender(tx, message)
    if asked or may_name:
        reference = await _read_reference(tx, message, asked)
        if asked or reference.names == "question":
            return await _judge(tx, message, asked, reference)
    # A bare answer in another message's thread never counts, but its sender is shown the main chat's questions again.
    is_bare_in_thread = message.thread_root and not (message.quoted_id or message.quoted)
    if is_bare_in_thread and (asked := (await _open_here_or_in_main_chat(tx, message))[-NEWEST:]):
        return Hearing(decide(Facts(says=_says(tx, message.text, asked), in_other_thread=True)), asked=asked)
    return NO_ANSWER


async def _judge(tx: Tx, message: Message, asked: list[Question], reference: _Reference) -> Hearing:
    """Judge a message that names a question, or whose sender has questions open here."""
    names, text, named, by_quote = reference
    own = next((question for question in reversed(asked) if question.own), None)
    if any(file.is_speech for file in message.attachments):
        candidates = [q for q in ([named] if named else asked) if may_answer(message, q) and _is_open(tx, q)]
        if exact := [q for q in candidates if q.approval or q.choices or not message.text]:
            return Hearing(decide(Facts(says="text", is_spoken=True)), asked=exact)
    question = named if names == "question" else own
    says = _says(tx, text, [named] if named else asked)
    facts = Facts(says=says, names=names, by_quote=by_quote, is_asked=bool(asked), named_only=tx.rules.named_only)
    if question is None:
        facts.is_open = False
        return Hearing(decide(facts), asked=asked, is_by_name=names == "question")

    facts.own, facts.approval = question.own, question.approval
    facts.fits = says != "text" if question.approval else bool(text)
    facts.may_answer, facts.is_open = may_answer(message, question), _is_open(tx, question)
    # A button or a code comes with the last part, and so shows that it has arrived.
    parts = question.context + (
        question.parts[:-1] if named and not (by_quote and message.quoted_id) else question.parts
    )
    facts.delivered = all(part.state == "done" for part in await tx.get_many(StoredReply, parts))
    if not named:
        await _add_timing(tx, facts, message, question)
    answer = naming.chosen(question, text) or text
    return Hearing(decide(facts), question, says, answer, [named] if named else asked, names == "question")


def may_answer(message: Message, question: Question) -> bool:
    return question.session in message.sessions and not message.sender_ids.isdisjoint(question.by)


def _is_open(tx: Tx, question: Question) -> bool:
    return question.state == "open" and tx.now < question.deadline


def _says(tx: Tx, text: str, questions: list[Question]) -> Says:
    if any(naming.chosen(question, text) for question in questions):
        return "choice"
    vocabulary = tx.rules.vocabulary
    if (is_yes := vocabulary.verdict(text)) is not None:
        return "yes" if is_yes else "no"
    # An approver who writes "no K7M2Q, why not 200?" has refused.
    return "objection" if vocabulary.refuses(text, may_ask=not any(q.own for q in questions)) else "text"


async def open_to_sender(tx: Tx, message: Message) -> list[Question]:
    """The newest open questions that this sender may have seen here and may answer. The sender's own comes last."""
    return [q for q in await _open_here_or_in_main_chat(tx, message) if await _is_in_view(tx, message, q)][-NEWEST:]


async def _open_here_or_in_main_chat(tx: Tx, message: Message) -> list[Question]:
    if not tx.may_have_open_questions:
        return []
    found: list[Question] = []
    for thread in dict.fromkeys([message.thread, *([""] if message.thread_root else [])]):
        for session, word in zip(message.sessions, await last_word.around(tx, message, thread), strict=False):
            for person, own in product([*message.sender_ids, ""], [True, False]) if word.open_questions else ():
                found += await tx.find(
                    Question, "audience", audience(session, thread, person, own), NEWEST, newest=True
                )
    found = [q for q in found if may_answer(message, q) and _is_open(tx, q) and await _has_begun_to_leave(tx, q)]
    return sorted(found, key=lambda q: (q.own, q.thread == message.thread, q.id))


async def _has_begun_to_leave(tx: Tx, question: Question) -> bool:
    last = await tx.need(StoredReply, question.parts[-1])
    return last.state != "queued" or bool(last.doubt_since or question.left_at)


async def _is_in_view(tx: Tx, message: Message, question: Question) -> bool:
    if question.thread == message.thread:
        return True
    # From a topic, a question of the main chat is in view if the topic hangs from it, or from what raised it.
    if root := await tx.reply_known_as(message.thread_root):
        return root.question == question.id
    last = await tx.need(StoredReply, question.parts[-1])
    return last.message_key == f"{message.session}|{join(message.thread_root)}"


async def _read_reference(tx: Tx, message: Message, asked: list[Question]) -> _Reference:
    if message.choice:
        question, answer = await naming.by_button(tx, message)
        return _Reference("question", answer, question)
    coded = await naming.by_code(tx, message, message.text)
    quoted = await naming.by_quote(tx, message) if message.quoted_id or message.quoted else None
    text = coded.rest if coded.questions else message.text
    named = [*{q.id: q for q in (*coded.questions, *(quoted.questions if quoted else ()))}.values()]
    is_mistyped = coded.rest != text and _says(tx, text, asked) == "text" and _says(tx, coded.rest, asked) != "text"
    if is_mistyped or len(named) > 1:
        return _Reference("several" if named[1:] else "unclear", coded.rest)
    for question in named:
        if _says(tx, text, named) != "text" or (may_answer(message, question) and _is_open(tx, question)):
            return _Reference("question", text, question, by_quote=not coded.questions)
        return _Reference("something_else", message.text)  # talk about a question that is not theirs to answer now
    if quoted is None:
        return _Reference("nothing", text)
    is_near_a_question = quoted.reply and quoted.reply.record_id in {question.record_id for question in asked}
    return _Reference("unclear" if is_near_a_question or not quoted.is_identified else "something_else", text)


def is_quiet(words: list[LastWord], at: float, open_questions: int) -> bool:
    """Whether a conversation has exactly this many open questions, and none has closed since shortly before `at`."""
    has_no_other = sum(word.open_questions for word in words) == open_questions
    return has_no_other and all(word.closed_at <= at - QUIET_FOR for word in words)


async def _add_timing(tx: Tx, facts: Facts, message: Message, question: Question) -> None:
    """Add to `facts` whether the sender's own question stood alone, and how soon after it the message was written."""
    if question.left_at is None:
        return
    here, *addresses = words = await last_word.around(tx, message, message.thread)
    if here.question == question.id:
        left_at, seq = here.said_at, here.seq
        heads = [await tx.outbox_head(session) for session in message.sessions]
        is_speaking = any(r and r.thread == message.thread and (r.state == "started" or r.doubt_since) for r in heads)
        is_recent = tx.now < left_at + last_word.KEPT_FOR
        facts.last_said = is_recent and not is_speaking and all(word.said_at < left_at for word in addresses)
        facts.alone = facts.last_said and here.alone and is_quiet(words, left_at, 1)
    else:
        left_at, seq = question.left_at, (await tx.need(StoredReply, question.parts[-1])).seq

    by_arrival = max(0, tx.now - left_at)  # our clock may have been set back since
    if message.from_program:
        facts.written_after = math.inf
    elif message.seen is not None:
        seen_for = by_arrival if message.seen_for is None else message.seen_for
        facts.written_after = min(by_arrival, seen_for) if message.seen >= seq else -1
    else:
        facts.written_after = by_arrival - await _delay(tx, message, question)


async def _delay(tx: Tx, message: Message, question: Question) -> float:
    """Estimate how long the message was delayed on its way here.

    It is compared with the quickest recent message, so the platform's clock need not agree with ours.
    """
    if not message.sent_at:
        return 0
    recent = await tx.recent_records(message.channel, RECENT_ARRIVALS)
    sample = [record for record in recent if record.received > tx.now - RECENT_SECONDS]
    sample += await tx.get_many(Record, [question.record_id])
    own_gap = tx.now - message.sent_at
    delay = own_gap - min((record.received - record.sent_at for record in sample if record.sent_at), default=own_gap)
    return max(0, delay - (0 if message.sent_at % 1 else 1))  # some platforms date only to the second
