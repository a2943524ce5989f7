"""Whether a message answers a question. A yes counts only if it provably belongs to that question."""

from enum import Enum, auto
from typing import NamedTuple

from ..model.answers import is_explicit
from ..model.documents import Body, Question, Record, Reply
from ..model.message import Message
from ..support.ids import join
from . import outbox, questions, session_queue, taps
from .evidence import Evidence, Quote
from .outbox import Content
from .tx import Tx

SENDING_PAUSE = 0.05
MAX_LISTED = 20
SUMMARY = 200  # characters of a listed question


class Meaning(Enum):
    UNDECIDED = auto()  # the question is being sent, and may yet turn out not to have left
    ANSWER = auto()
    UNCLEAR = auto()  # it may have been meant for something else
    OTHER_TALK = auto()  # it refuses an approval, and is a message of its own
    AMBIGUOUS = auto()  # several are open
    CLOSED = auto()
    FORBIDDEN = auto()  # it names a question that is someone else's


class Match(NamedTuple):
    meaning: Meaning
    questions: list[Question]
    answer: str = ""
    granted: bool = False


async def match(tx: Tx, record: Record, message: Message) -> Match | None:
    """What an arriving or deferred message means for the open questions, if anything."""
    if named := await taps.named_by(tx, message):
        return await _match_named(tx, record, message, named)
    if not tx.may_have_open_questions:
        return None
    asked = [q for q in await tx.open_questions(message.sessions) if await _is_put_to(tx, record, message, q)]
    if not asked:
        return None
    evidence = Evidence(record, message)
    await evidence.gather(tx, asked)
    last_parts = await tx.get_many(Reply, [question.parts[-1] for question in asked])
    shown = {q.id: part for q, part in zip(asked, last_parts, strict=True) if evidence.is_written_after(part)}
    asked = [question for question in asked if question.id in shown]
    if unsettled := [question for question in asked if _is_unsettled(record, question, shown[question.id])]:
        return Match(Meaning.UNDECIDED, unsettled)
    asked = [question for question in asked if not await outbox.any_failed(tx, question.context + question.parts)]
    asked = [question for question in asked if evidence.quote(question) is Quote.THE_QUESTION] or asked
    verdict = tx.rules.vocabulary.verdict(message.text)
    if verdict is None and not any(q.own for q in asked) and tx.rules.vocabulary.refuses(message.text):
        verdict = False
    if len(asked) > 1:
        possible = [q for q in asked if evidence.quote(q) is not Quote.SOMETHING_ELSE]
        own = [question for question in asked if question.own]
        if possible and (verdict is not None or not (own or all(question.approval for question in possible))):
            return Match(Meaning.AMBIGUOUS, possible)
        asked = own
    return _judge(asked[0], shown[asked[0].id], message, evidence, verdict) if asked else None


async def _match_named(tx: Tx, record: Record, message: Message, named: taps.Named) -> Match:
    question = named.question
    if question is None or not question.by:  # it has been deleted, or erased
        return Match(Meaning.CLOSED, [])
    if question.session not in message.sessions or message.sender_ids.isdisjoint(question.by):
        return Match(Meaning.FORBIDDEN, [question])
    is_open = question.state == "open" and record.received < question.deadline
    if not is_open or await outbox.any_failed(tx, question.context + question.parts):
        return Match(Meaning.CLOSED, [question])
    return Match(Meaning.ANSWER, [question], named.answer, named.granted)


async def _is_put_to(tx: Tx, record: Record, message: Message, question: Question) -> bool:
    if message.choice or message.sender_ids.isdisjoint(question.by) or record.received >= question.deadline:
        return False
    if record.thread == question.thread or not message.thread_root:
        return record.thread == question.thread
    # A topic that begins with the question, or with the message that raised it, is where it was shown.
    root = await tx.reply_known_as(message.thread_root)
    asker = await tx.need(Record, question.record_id)
    return root.question == question.id if root else asker.key == f"{message.session}|{join(message.thread_root)}"


def _is_unsettled(record: Record, question: Question, shown: Reply) -> bool:
    return (shown.state == "started" and not shown.doubt_since) or (question.deferred and not record.may_answer)


def _judge(
    question: Question, shown: Reply, message: Message, evidence: Evidence, verdict: bool | None
) -> Match | None:
    quote = evidence.quote(question)
    follows = quote is Quote.NOTHING and evidence.is_last_said(shown) and not evidence.may_be_for_another(shown)
    belongs = quote is Quote.THE_QUESTION or follows
    if verdict and shown.state != "done" and quote is Quote.NOTHING and message.seen is None:
        belongs &= is_explicit(message.text)  # the question may not have arrived
    if question.approval and question.own and verdict is not True:
        return Match(Meaning.ANSWER if belongs and verdict is False else Meaning.OTHER_TALK, [question], message.text)
    if quote is Quote.SOMETHING_ELSE:
        return None
    if question.approval and verdict is None:  # who quotes it should learn that they have decided nothing
        return Match(Meaning.UNCLEAR, [question]) if quote is Quote.THE_QUESTION else None
    if not belongs:
        return Match(Meaning.UNCLEAR, [question])
    return Match(Meaning.ANSWER, [question], taps.chosen(question, message.text), question.approval and bool(verdict))


async def apply(tx: Tx, found: Match, record: Record, message: Message) -> str:
    """Act on a match. Returns what became of the message, or nothing if it must also run by itself."""
    match found.meaning:
        case Meaning.UNDECIDED:  # it is decided at its turn, so in order of arrival
            record.may_answer = True
            for question in found.questions:
                question.deferred = True
                tx.put(question)
            return ""
        case Meaning.CLOSED | Meaning.FORBIDDEN:
            is_closed = found.meaning is Meaning.CLOSED
            await outbox.notify(tx, record, "closed" if is_closed else "forbidden", "tap")
            return "its question is closed" if is_closed else "its sender may not answer that question"
        case Meaning.AMBIGUOUS:
            await _list(tx, record, found.questions)
            outcome = "several questions are open, so they were listed"
            also_runs = tx.rules.vocabulary.verdict(message.text) is None
        case _:
            outcome, also_runs = await _answer(tx, found, record, message)
    more_than_text = message.attachments or (message.partial and not message.quoted_id)
    return "" if (also_runs or more_than_text) and not message.outsider else outcome


async def _answer(tx: Tx, found: Match, record: Record, message: Message) -> tuple[str, bool]:
    (question,) = found.questions
    record.owner = (await tx.need(Record, question.record_id)).key
    if found.meaning is Meaning.UNCLEAR:
        await questions.ask_again(tx, question, message)
        is_talk = not question.own and tx.rules.vocabulary.verdict(message.text) is None
        return f"the question of {record.owner} was asked again", is_talk
    await questions.answer(tx, question, message, found.answer, granted=found.granted)
    return f"answered {record.owner}", found.meaning is Meaning.OTHER_TALK


async def _list(tx: Tx, record: Record, asked: list[Question]) -> None:
    profile, lines = await tx.profile(record.channel), []
    room = min(SUMMARY, profile.reply_limit // 4)
    for question in asked[:MAX_LISTED]:
        texts = [reply.summary for reply in await tx.get_many(Reply, question.context + question.parts)]
        words = " ".join(" ".join(texts).split())
        lines.append(f"{taps.code(question.id)}: {words if len(words) <= room else '…' + words[-room:]}")
    lines += [f"… +{len(asked) - MAX_LISTED}"] * (len(asked) > MAX_LISTED)
    each = max(1, profile.reply_limit // (4 * room))
    head, *rest = ("\n".join(lines[at : at + each]) for at in range(0, len(lines), each))
    *before, last = profile.notices.get("several") or [""]
    together = len(last) + 2 * len(head) < profile.reply_limit
    parts = [*before, *([f"{last}\n\n{head}"] if together else [last, head]), *rest]
    await outbox.post(tx, record, Content("notice", "several", [*parts]))


async def take_deferred(tx: Tx, record: Record) -> bool:
    """At the turn of a message that came while a question was being sent. True if it is an ordinary message."""
    message = (await tx.need(Body, record.id)).message
    found = await match(tx, record, message)
    if found and found.meaning is Meaning.UNDECIDED:
        record.due = tx.now + SENDING_PAUSE
        tx.put(record)
        return False
    record.may_answer = False
    if found is None and message.outsider:
        await session_queue.finish(tx, record, "ignored", "it answers nothing, and its sender is not in allow_from")
    elif found is None:
        return True
    elif outcome := await apply(tx, found, record, message):
        await session_queue.finish(tx, record, "done", outcome)
    else:
        await session_queue.yield_turn(tx, record)
    return False
