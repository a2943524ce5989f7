"""Records that a message causes, and that wait in a session of their own: reminders and hand-overs."""

from ...model.documents import Body, Event, Record, RecordKind
from ...model.message import Message
from ..tx import Tx


async def add(tx: Tx, kind: RecordKind, cause: Record, stand_in: Message, owner: str) -> Record:
    """Store a `Message.stand_in`, and return its record for the caller to put. `owner` is a key in its chat."""
    record = Record(
        await tx.next_id(), stand_in.key, cause.channel, "queued", tx.now, tx.now, 0, [Event(tx.now, "received")]
    )
    record.kind, record.owner, record.sender, record.thread = kind, owner, cause.sender, cause.thread
    record.language, record.route = cause.language, cause.route
    tx.put(Body(record.id, stand_in))
    tx.backlog_change += 1
    return record
