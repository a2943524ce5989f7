"""Acts on the verdict about an answer: closes the question, shows it again, or says why the answer does not count."""

from ...model.answers import reason_in
from ...model.documents import Record, StoredDecision
from ...model.message import Message
from ..consent import questions, showing
from ..consent.facts import Hearing
from ..consent.verdict import Verdict
from ..outbox import replies
from ..tx import Tx
from . import pieces, session_queue, waiting

_COUNTS = (Verdict.NAMED, Verdict.ALONE, Verdict.FREE_TEXT)
_CLOSES = (*_COUNTS, Verdict.REFUSES, Verdict.UNDELIVERED)
_NOTICES = {Verdict.CLOSED: "closed", Verdict.FORBIDDEN: "forbidden"}


def also_runs(hearing: Hearing, message: Message) -> bool:
    """Whether the message may hold more than an answer, so that the agent must see it too."""
    if message.outsider:
        return False
    if hearing.verdict is Verdict.OTHER_THREAD:  # it may be meant for the talk in that thread
        return True
    if message.attachments or (message.partial and not (message.quoted_id or message.lacks_only_names)):
        return True
    if hearing.verdict in _CLOSES and hearing.question and hearing.question.own and hearing.question.approval:
        return hearing.says in ("objection", "text")  # the agent is to read why
    is_for_the_gateway = hearing.verdict in (*_CLOSES, *_NOTICES) or _is_approvers_remark(hearing)
    return not (is_for_the_gateway or any(question.own for question in hearing.asked))


def _is_approvers_remark(hearing: Hearing) -> bool:
    """Whether the message names someone else's approval without deciding it, as "yes K7M2Q but only 200" does."""
    question = hearing.question
    return hearing.verdict is Verdict.UNDECIDED and question is not None and question.approval and not question.own


def needs_room(hearing: Hearing, message: Message) -> bool:
    """Whether the message needs a place in the queue.

    An answer that closes its question is taken even if the queue is full.
    """
    return hearing.verdict not in _CLOSES and also_runs(hearing, message)


async def apply(tx: Tx, record: Record, message: Message, hearing: Hearing) -> str:
    """Act on an answer. Returns a line for its timeline that says what became of it, and why."""
    if hearing.verdict in _NOTICES:
        await replies.notify(tx, record, _NOTICES[hearing.verdict])
    elif hearing.verdict in _CLOSES:
        await _close(tx, record, message, hearing)
    elif hearing.question and _is_approvers_remark(hearing):
        await showing.tell_how_to_refuse(tx, hearing.question, record)
        await showing.show_again(tx, hearing.question, record)
    else:
        if hearing.verdict is Verdict.SPOKEN:
            await replies.notify(tx, record, "spoken", "spoken")
        elif len(hearing.asked) > 1 or hearing.asked[0].context:  # a "Paid." before it must not read as news
            await replies.notify(tx, record, "several" if hearing.asked[1:] else "again")
        for question in hearing.asked:
            await showing.show_again(tx, question, record)
    outcome = f"answered {record.owner}" if record.answered else "did not count as an answer"
    return f"{outcome}: {hearing.verdict.value}"


async def _close(tx: Tx, record: Record, message: Message, hearing: Hearing) -> None:
    assert hearing.question
    asker = await tx.need(Record, hearing.question.record_id)
    if message.route_expires and hearing.question.own:
        asker.route = message.route
    if hearing.verdict is Verdict.UNDELIVERED:
        return await waiting.ask_anew(tx, asker, "a reply sent before the question may not have arrived")
    granted = hearing.question.approval and hearing.says == "yes" and hearing.verdict in _COUNTS
    decision = StoredDecision(
        hearing.answer, granted, message.sender, message.sender_name, message.key, sorted(message.sender_ids)
    )
    decision.is_neither = hearing.question.approval and not granted and hearing.says not in ("no", "objection")
    decision.reason = reason_in(hearing.answer) if hearing.question.approval and hearing.says == "objection" else ""
    question = await questions.close(tx, asker, "answered", f"answered by {message.key}", decision)
    await session_queue.requeue(tx, asker, f"answered by {message.key}")
    if not question.approval:
        pieces.wait_for_rest(tx, asker, record)
    record.owner, record.answered = asker.key, question.id
    return await showing.tell_decider(tx, question, record)
