"""The one write behind an ack: key, message and place in the line."""

import msgspec

from ..model.documents import Note, Record, State, Step
from ..model.message import Message
from ..support.errors import Refused, StoreUnavailable
from ..support.ids import derive
from ..support.jsonio import encode
from . import keys, outbox, questions, session_queue
from .tx import Tx

TIMELINE_DUPLICATES = 100  # later ones are only counted


class BacklogFull(Refused, StoreUnavailable):
    pass


async def admit(tx: Tx, message: Message, ttl: float) -> Record | None:
    """The new record, or None for a duplicate."""
    if first := await keys.holder(tx, message.key):
        first.duplicates += 1
        if first.duplicates <= TIMELINE_DUPLICATES:
            first.steps.append(Step(tx.now, "duplicate"))
        tx.put(first)
        tx.tallies[message.channel, "duplicate"] += 1
        return None

    state, reason = _initial_state(tx, message)
    in_queue, waiting = await tx.queue_counts(message.session)
    asker, sure = await questions.answered_by(tx, message, tx.now) if waiting and state == "queued" else (None, True)
    limited = state == "queued" and not (asker and not asker.questions[-1].deferred)  # an answer always fits
    overflow = limited and in_queue + waiting >= tx.rules.session_backlog
    if overflow:
        state, reason = "ignored", f"its session already has {tx.rules.session_backlog} unfinished messages"
    elif limited and await tx.backlog() >= tx.rules.backlog:
        raise BacklogFull(f"the backlog has reached limits.backlog ({tx.rules.backlog})")

    record = Record(
        id=await tx.next_id(),
        key=message.key,
        channel=message.channel,
        state=state,
        received=tx.now,
        expires=0,
        body=msgspec.Raw(encode(message)),
        steps=[Step(tx.now, "received")],
        reason=reason,
    )
    keys.hold(tx, record, ttl)
    tx.tallies[message.channel, "accepted"] += 1
    if asker and (not sure or asker.questions[-1].deferred):  # decided at its turn, so in order of arrival
        record.may_answer = asker.questions[-1].deferred = True
        tx.put(asker)
    elif asker:
        record.owner = asker.key
        in_queue += 1
        if await questions.answer(tx, asker, message):
            record.state = "done"

    if record.state == "queued":
        tx.backlog_change += 1
        record.due = None if in_queue else tx.now
        tx.put(record)
    else:
        record.steps.append(Step(tx.now, record.state, reason or f"answered {record.owner}"))
        session_queue.store_finished(tx, record)
    if overflow:
        await _tell_of_overflow(tx, record, message.sender)
    return record


def _initial_state(tx: Tx, message: Message) -> tuple[State, str]:
    if message.ignored:
        return "ignored", message.ignored
    if message.unreadable:
        return "failed", f"unreadable: {message.unreadable}"
    rules = tx.rules.channels.get(message.channel)
    earliest = tx.now + min(0, tx.clock.step)
    if rules and message.sent_at is not None and earliest - message.sent_at > rules.stale_after:
        return "stale", "the platform dates it further back than any retry"
    return "queued", ""


async def _tell_of_overflow(tx: Tx, record: Record, sender: str) -> None:
    """Once per flood: the next notice comes only after all that was in line at this one has run."""
    name = derive("overflow", record.session, sender)
    told = await tx.get(Note, name)
    head = await tx.session_queue(record.session, 1)
    if told is None or (head and head[0].id > told.value):
        tx.put(Note(name, record.id, due=tx.now + max(tx.rules.history, 86400)))
        await outbox.notify(tx, record, "overflow")
