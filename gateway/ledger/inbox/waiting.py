"""Messages that wait: for an answer, for an earlier question to close, or for the end of a sleep."""

from typing import NamedTuple

from ...model.documents import Question, Record
from ...support.clock import utc_text
from ..consent import questions, showing
from ..consent.showing import Asking
from ..journal import steps
from ..outbox import edits, replies
from ..tx import Tx
from . import ask_queue, conversations, desk, endings, reminders, session_queue, turns

FOR_SOMEONE_ELSE = "for someone else's answer"  # it names nobody, since reasons are logged and outlast an erasure


class Sleep(NamedTuple):
    """A call of `run.sleep`."""

    seconds: float = 0
    until: float = 0


async def sleep(tx: Tx, record: Record, wanted: Sleep, step_id: str) -> None:
    """End a run that has called `run.sleep`. The sender's other messages run meanwhile."""
    until = max(wanted.until, tx.now + wanted.seconds)
    await session_queue.let_others_ask(tx, record)
    await _wait(tx, record, f"asleep until {utc_text(until)}", until)
    record.substate, record.current_sleep = "asleep", step_id
    tx.put(record)


async def wait_to_ask(tx: Tx, record: Record, asking: Asking | None) -> None:
    """End a run that has stopped at a question, and ask it.

    With no `asking`, the run has stopped only because another of its sender's questions is open.
    """
    # The sender's other messages need not wait for someone else's answer, unless they share a graph's thread.
    blocks_sender = not asking or asking.question.own or asking.question.of_graph
    if asking and blocks_sender and await conversations.is_left_behind(tx, record):
        await endings.tell(tx, record, "stopped")
        return await session_queue.finish(tx, record, "cancelled", "the sender has begun a new conversation")
    if not blocks_sender:
        await session_queue.let_others_ask(tx, record)
    elif await ask_queue.is_full(tx, record):
        await endings.tell(tx, record, "overflow")
        return await session_queue.finish(
            tx, record, "failed", "too many of this sender's messages are waiting to ask a question; retry it later"
        )
    elif not await ask_queue.join(tx, record):
        return await _wait(tx, record, "for the sender to answer an earlier question", until=None)
    if asking is None:  # it closed in the meantime
        return session_queue.run_again(tx, record)
    timeout = asking.timeout or (await tx.profile(record.channel)).question_timeout
    question = await questions.ask(tx, record, asking, timeout)
    if blocks_sender and question.session != record.session:
        await replies.notify(tx, record, "referred", "referred")
    reason = "for an answer" if question.own else FOR_SOMEONE_ELSE
    return await _wait(tx, record, reason, until=question.next_due)


async def _wait(tx: Tx, record: Record, reason: str, until: float | None) -> None:
    await edits.close_preview(tx, record)
    session_queue.enter(tx, record, "waiting", reason)
    record.due, record.unreachable_since, record.waits = until, None, record.waits + 1
    await turns.note(tx, record)
    tx.put(record)
    await session_queue.make_next_due(tx, record.session)


async def ask_anew(tx: Tx, record: Record, reason: str) -> None:
    """Withdraw the record's open question. Its handler then asks again, under a new code."""
    await questions.close(tx, record, "withdrawn", reason)
    await session_queue.requeue(tx, record, reason)


async def check_deadline(tx: Tx, record: Record) -> None:
    """Handle a waiting record that is due: send it if it is a reminder, end its sleep, or close or repeat its
    question.
    """
    if record.kind == "reminder":
        return await reminders.send(tx, record)
    if record.waits_for == "desk":
        return await desk.check_deadline(tx, record)
    if record.waits_for == "time":
        await steps.end_sleep(tx, record)
        return await session_queue.requeue(tx, record, "the sleep has ended")
    question = await tx.need(Question, record.question)
    if await replies.any_failed(tx, question.context + question.parts):
        await questions.close(tx, record, "undelivered", reason := "the question could not be delivered")
    elif tx.now >= question.deadline:
        await questions.close(tx, record, "expired", reason := "the question expired")
    else:
        if question.next_due <= tx.now:
            question.remind_at = 0
            tx.put(question)
            await showing.remind(tx, record, question)
        record.due = question.next_due
        return tx.put(record)
    return await session_queue.requeue(tx, record, reason)
