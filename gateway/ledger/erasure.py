"""Takes one person's words out of documents, and leaves the keys that keep anything from happening twice."""

from msgspec.structs import replace

from ..model.address import plain_id
from ..model.documents import (
    IN_OUTBOX,
    UNFINISHED,
    Action,
    Body,
    Conversation,
    Event,
    Question,
    Record,
    Reply,
    Strangers,
)
from ..model.message import Message
from . import cancellation, files, outbox, questions, session_queue
from .tx import D, Tx


async def stop(tx: Tx, id: int, who: str) -> bool:
    """True while it still runs."""
    record = await tx.get(Record, id)
    if record and record.state in UNFINISHED and not record.stopping:
        await cancellation.cancel(tx, record, f"erased by {who}")
    return record is not None and record.state == "running"


async def erase_message(tx: Tx, id: int, who: str) -> None:
    if (record := await tx.get(Record, id)) is None:
        return
    for reply in await tx.steps_of(Reply, id):
        await erase_reply(tx, reply.id)
    for question in await tx.steps_of(Question, id):
        tx.put(replace(question, text="", answer="", choices=[], by=[], answered_by="", answered_by_name=""))
    await files.delete_those_of(tx, id)
    for action in await tx.steps_of(Action, id):
        if action.scope == "message":
            tx.put(replace(action, result=None, key="", reason="it was erased", timeline=_bare(action.timeline)))
    asker = await tx.newest(record.owner) if record.owner else None
    for question in await tx.steps_of(Question, asker.id) if asker else ():
        if question.answer_key == record.key:
            tx.put(replace(question, answer="", answered_by="", answered_by_name="", standing="void"))
    if conversation := await tx.get(Conversation, record.conversation):
        conversation.turns = [turn for turn in conversation.turns if turn.by not in ("", record.sender)]
        conversation.state = {}
        tx.put(conversation)
    await _erase_body(tx, record, who)


async def _erase_body(tx: Tx, record: Record, who: str) -> None:
    message = (await tx.need(Body, record.id)).message
    names = ("provider", "account_id", "session_key", "id", "channel")
    tx.put(Body(record.id, Message(**{name: getattr(message, name) for name in names}, raw={})))
    record.timeline = [*_bare(record.timeline), Event(tx.now, "erased", f"by {who}")]
    record.sender, record.reason, record.route, record.remote, record.erased = "", "it was erased", None, None, True
    if record.state in UNFINISHED:
        return tx.put(record)
    record.dismissed |= record.needs_person
    return session_queue.store_finished(tx, record)


async def erase_reply(tx: Tx, id: str) -> None:
    await outbox.withdraw(tx, id, "it was erased")
    if (reply := await tx.get(Reply, id)) is None:
        return
    if reply.file:
        await files.detach(tx, reply)
    blank = replace(reply, text="", hint="", choices=[], file=None, route={}, to="", address="", digest="", erased=True)
    if reply.state not in IN_OUTBOX:
        blank.outbox = ""  # it names their address
    tx.put(replace(blank, timeline=_bare(reply.timeline), reason="", dismissed=reply.needs_person or reply.dismissed))
    record = await tx.get(Record, reply.record_id)
    if record and record.question:
        await _withdraw_if_it_shows(tx, record, reply)
    if question := await tx.get(Question, reply.question) if reply.question else None:
        tx.put(replace(question, text="", choices=[], by=[], session="", standing="void"))
    if record and record.key.startswith("send|") and not record.erased:
        await _erase_body(tx, record, "its addressee")


async def _withdraw_if_it_shows(tx: Tx, record: Record, reply: Reply) -> None:
    """An open question could not be shown again without this reply, so its run asks afresh."""
    question = await tx.need(Question, record.question)
    if reply.question == question.id or reply.id in question.context:
        tx.put(replace(question, standing="void"))
        await questions.withdraw(tx, record, "what it showed was erased", quietly=True)
        await session_queue.requeue(tx, record, "its question was erased")


def _bare(timeline: list[Event]) -> list[Event]:
    """An error's text may quote a message."""
    return [Event(event.at, event.what) for event in timeline]


async def erase_turns(tx: Tx, id: str, people: set[str]) -> None:
    if conversation := await tx.get(Conversation, id):
        conversation.turns = [turn for turn in conversation.turns if plain_id(turn.by) not in people]
        tx.put(conversation)


async def erase_stranger(tx: Tx, id: str, people: set[str]) -> None:
    if bucket := await tx.get(Strangers, id):
        bucket.senders = [one for one in bucket.senders if people.isdisjoint(map(plain_id, [one.sender, *one.aliases]))]
        tx.put(bucket)


async def delete(tx: Tx, kind: type[D], id: str) -> None:
    if item := await tx.get(kind, id):
        tx.delete(item)
