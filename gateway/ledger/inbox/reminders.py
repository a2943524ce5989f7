"""Reminders. Each is a record that waits for its time, and then posts a text that was rendered when it was set.

A person's reminders share a session apart from their chats, so that neither `/stop` nor `/new` reaches them.
"""

from typing import Any, NamedTuple

import msgspec

from ...model.documents import Body, Record, Request, conversation_id
from ...model.key import session_of
from ...model.mentions import Mention, Mentioning
from ...model.message import Message
from ...support.clock import utc_text
from ...support.errors import Refused
from ...support.ids import derive, join
from ..outbox import lateness, replies
from ..outbox.replies import Content
from ..tx import Tx
from . import handovers, session_queue, stand_ins

MAX_REMINDERS = 50  # of one person on one account


class Reminder(NamedTuple):
    at: float
    text: str
    request: Request  # what the model is told of it
    parts: list[str]  # ready to send
    mentions: list[Mention]


def _session(message: Message, alias: str = "") -> str:
    return join(message.provider, message.account_id, f"reminders {derive(alias or message.sender)}")


async def of_sender(tx: Tx, message: Message) -> dict[int, Request]:
    """The reminders that the sender has set in this conversation under any of their ids, by their records."""
    return {
        record.id: record.request
        for id in message.spellings_of_sender
        for record in await tx.find(Record, "waiting", _session(message, id))
        if record.request and _is_here(record, message)
    }


async def interrupted(tx: Tx, message: Message) -> list[Record]:
    """The sender's reminders in this conversation that a restore has interrupted, and that they have not set again."""
    found = await tx.find(Record, "session", _session(message), 4 * MAX_REMINDERS, newest=True)
    latest = {record.key: record for record in reversed(found)}
    held = [record for record in latest.values() if (record.kind, record.state) == ("reminder", "interrupted")]
    return [record for record in held if _is_here(record, message)]


def _is_here(record: Record, message: Message) -> bool:
    return session_of(record.owner) in message.spellings_of_session and record.thread == message.thread


async def add(tx: Tx, asker: Record, *, message: Message, reminder: Reminder) -> None:
    """Store a reminder, unless the same one is stored. Raises `Refused` if there is no room for it."""
    id = derive(message.session, message.thread, reminder.text, str(reminder.at))
    key = f"{_session(message)}|{id}"
    if (same := await tx.newest(key)) and same.state in ("waiting", "done") and same.kind == "reminder":
        return
    if len(await tx.find(Record, "waiting", _session(message), MAX_REMINDERS)) >= MAX_REMINDERS:
        raise Refused(f"the sender has {MAX_REMINDERS} reminders already, and must withdraw one first")
    if await tx.backlog() >= tx.rules.backlog:  # the asker is in that count, so reminders never take the last place
        raise Refused("the gateway has no room for more reminders at present")
    raw: dict[str, Any] = {"at": reminder.at, "parts": reminder.parts, "mentions": reminder.mentions}
    record = await stand_ins.add(tx, "reminder", asker, message.stand_in(key, reminder.text, raw), asker.key)
    record.request = reminder.request
    _wait(tx, record, reminder.at)


def _wait(tx: Tx, record: Record, at: float) -> None:
    session_queue.enter(tx, record, "waiting", f"a reminder for {utc_text(at)}")
    record.substate, record.due = "asleep", at
    tx.put(record)


async def set_again(tx: Tx, record: Record, reason: str) -> None:
    """Let a reminder that a restore has interrupted wait again. Raises `Refused` if its sender has set it anew.

    A model may word it differently each time, so any reminder for the same time counts, if it was set since.
    """
    at = (await tx.need(Body, record.id)).message.raw["at"]
    for other in await tx.find(Record, "session", record.session):
        is_set_since = other.id > record.id and (other.key == record.key or other.received > record.changed_at)
        if is_set_since and (await tx.need(Body, other.id)).message.raw.get("at") == at:
            raise Refused(f"the sender has set this reminder again, as record {other.id}; dismiss it instead")
    session_queue.enter(tx, record, "queued", reason)
    _wait(tx, record, at)


async def send(tx: Tx, record: Record) -> None:
    raw = (await tx.need(Body, record.id)).message.raw
    mentions = msgspec.convert(raw["mentions"], list[Mention])
    first, *rest = raw["parts"]
    parts = [Mentioning(first, mentions) if mentions else first, *rest]
    await replies.post(tx, record, Content("reply", lateness.STEP, parts))
    if (await tx.profile(record.channel)).desk:
        conversation, text = conversation_id(session_of(record.owner), record.thread), "\n".join(raw["parts"])
        await handovers.copy_to_desk(tx, conversation, record, text)
    session_queue.enter(tx, record, "queued", "its time has come")
    record.due = None
    await session_queue.finish(tx, record, "done")
