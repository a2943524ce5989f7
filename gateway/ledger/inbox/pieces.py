"""Recognises the later pieces of a long text that the sender's app has cut into several messages."""

from ...model.documents import Body, Record
from ...model.message import Message
from ..tx import Tx

LOOKBACK = 10  # messages; others may write between two pieces


async def is_a_later_piece(tx: Tx, message: Message) -> bool:
    """Whether a new message goes on from the sender's last. If so, it is no command or answer, whatever it says."""
    if message.sent_at is None:
        return False
    for record in await tx.find(Record, "session", message.session, LOOKBACK, newest=True):
        if record.kind == "message" and record.sender == message.sender:
            return record.cut and (await tx.need(Body, record.id)).message.is_continued_by(message)
    return False


async def is_continued_by(tx: Tx, earlier: Record, later: Record) -> bool:
    if not earlier.cut:
        return False
    first, second = await tx.get_many(Body, [earlier.id, later.id])
    return first.message.is_continued_by(second.message)
