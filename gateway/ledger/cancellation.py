"""Calling a message off. Nothing that it has done is undone."""

from ..model.documents import Event, Record
from . import questions, session_queue
from .tx import Tx

RECALLED = "it was recalled"
STOPPING = "stopping"  # the topic that tells its worker


async def cancel(tx: Tx, record: Record, reason: str) -> None:
    """A running one can start nothing more, and ends once its actions have their outcomes."""
    if record.state == "running" and (record.open_actions or not record.is_pending):
        record.stopping = reason
        record.timeline.append(Event(tx.now, "stopping", reason))
        tx.topics.add(STOPPING)
        return tx.put(record)
    if record.question:
        await questions.withdraw(tx, record, reason)
    return await session_queue.finish(tx, record, "cancelled", reason)
