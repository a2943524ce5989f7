"""What the bot says first, when no run asks for it. It is admitted like a message, under its caller's key."""

from msgspec.structs import asdict

from ..model.documents import Body, Event, Record
from ..model.message import Message
from . import outbox, session_queue
from .outbox import Content
from .tx import Tx


class Send(Message, kw_only=True):
    content: Content


async def store(tx: Tx, record: Record, send: Send) -> None:
    fields = asdict(send)
    tx.put(Body(record.id, Message(**{name: fields[name] for name in Message.__struct_fields__})))
    record.state = "done"
    record.timeline.append(Event(tx.now, "done", f"to be sent to {send.sent_to}"))
    session_queue.store_finished(tx, record)
    await outbox.post(tx, record, send.content)
