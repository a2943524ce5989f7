"""Cancels messages. Nothing that they have already done is undone."""

from ...model.documents import Question, Record
from ...model.states import UNFINISHED
from ..consent import questions, showing
from ..tx import Tx
from . import endings, session_queue

STOPPING = "stopping"  # the topic that wakes the worker of a run that must stop


async def cancel(tx: Tx, record: Record, reason: str, notice: str = "request_withdrawn") -> None:
    """Cancel a message. If someone else has been asked to approve its tool call, they are sent `notice`.

    If it is running, it can start nothing more, and ends once its open actions have their outcomes.
    """
    if record.request and notice and not record.stopping:
        await showing.tell_of_closing(tx, record, record.request.number, notice)
    if record.state == "running" and (record.open_actions or record.substate != "pending"):
        record.stopping = reason
        record.note(tx.now, "stopping", reason)
        tx.topics.add(STOPPING)
        return tx.put(record)
    if record.question:
        await questions.close(tx, record, "withdrawn", reason)
    record.blocked_on = []  # resolving those actions must not resume it
    return await session_queue.finish(tx, record, "cancelled", reason)


async def cancel_all(tx: Tx, records: list[Record], reason: str) -> None:
    """Cancel those records that are unfinished. The newest goes first, so that none of them becomes due meanwhile."""
    for id in sorted((record.id for record in records if record.state in UNFINISHED), reverse=True):
        await cancel(tx, await tx.need(Record, id), reason)


async def take_back(tx: Tx, question: Question, reason: str, *, recalled: bool = False) -> list[Record]:
    """Void a closed question's outcome.

    If a run has already continued with that outcome, stop the run and return it.
    """
    if not question.has_outcome:
        return []
    await questions.void(tx, question, reason, recalled=recalled)
    asker = await tx.need(Record, question.record_id)
    if asker.attempts == question.entry:  # its next entry just asks anew
        return []
    await questions.void_all(tx, asker, reason)
    await cancel_all(tx, [asker], reason)
    return [asker]


async def tell_of_stop(tx: Tx, to: Record, records: list[Record]) -> None:
    """Tell a sender that these were stopped, and which of their actions had begun.

    `records` are as they were before the stop.
    """
    begun = await endings.begun_by(tx, records)
    stopped = any(record.state in UNFINISHED for record in records)
    if begun or stopped:
        await endings.post(tx, to, "stopped", begun, heading="stopped_acting" if stopped else "too_late")
