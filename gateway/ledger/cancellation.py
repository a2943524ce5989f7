"""Ending a message that is not in the agent."""

from ..model.documents import Record
from . import questions, session_queue
from .tx import Tx

RECALLED = "it was recalled"


async def cancel(tx: Tx, record: Record, reason: str) -> None:
    """A queued or waiting one. Nothing that it has done is undone."""
    if record.question:
        await questions.withdraw(tx, record, reason)
    await session_queue.finish(tx, record, "cancelled", reason)
