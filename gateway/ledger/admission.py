"""The one write behind an ack: key, message and place in the queue."""

from ..model.documents import Body, Event, Profile, Record, State
from ..model.message import Message
from ..model.outcome import Outcome
from ..support.errors import Refused, StoreUnavailable
from . import (
    amendments,
    answers,
    commands,
    contacts,
    conversations,
    keys,
    outbox,
    restoration,
    sends,
    session_queue,
    strangers,
)
from .answers import Meaning
from .sends import Send
from .tx import Tx

TIMELINE_DUPLICATES = 100  # later ones are only counted


class BacklogFull(Refused, StoreUnavailable):
    pass


async def admit(tx: Tx, message: Message, ttl: float) -> Record | Outcome:
    """The new record, unless the message is a duplicate, or an outsider's that answers nothing."""
    first = await keys.holder(tx, message.key)
    if first and not first.placeholder:
        _count_duplicate(tx, first)
        return Outcome.DUPLICATE
    profile = await tx.profile(message.channel)
    record = await _new_record(tx, message, profile, ttl)
    if isinstance(message, Send):
        await sends.store(tx, record, message)
    elif not await _take(tx, record, message, profile, first):
        record.state = "ignored"
    if profile.window and message.route and not message.amends:
        await contacts.note(tx, message)
    if message.outsider and record.state == "ignored":
        await strangers.note(tx, message, ttl)
        return Outcome.DENIED
    tx.tallies[message.channel, "accepted"] += 1
    return record


async def _take(tx: Tx, record: Record, message: Message, profile: Profile, placeholder: Record | None) -> bool:
    """Store a message from a platform, as whatever it turns out to be. False if nothing was stored."""
    outcome = ""
    if message.outsider and (placeholder or message.amends or await strangers.was_denied(tx, message)):
        return False
    if placeholder:
        message = await amendments.catch_up(tx, placeholder, record, message)
    elif record.state == "queued" and message.amends:
        outcome, record.state = await amendments.apply(tx, record, message), "done"
    if record.state == "queued" and (command := commands.named_by(message, profile)):
        tx.put(Body(record.id, message))  # for the notice
        outcome, record.state = await commands.obey(tx, record, command), "done"
    found = await answers.match(tx, record, message) if record.state == "queued" else None
    if message.outsider and not found:
        return False
    in_queue, waiting = await tx.queue_counts(record.session)
    is_answer = found is not None and found.meaning is not Meaning.UNDECIDED  # an answer always fits
    overflows = record.state == "queued" and not is_answer and await _overflows(tx, in_queue + waiting)
    tx.put(Body(record.id, message))
    if overflows:
        record.state = "ignored"
        record.reason = f"its session already has {tx.rules.session_backlog} unfinished messages"
    elif found:
        if outcome := await answers.apply(tx, found, record, message):
            record.state = "done"
        in_queue, _ = await tx.queue_counts(record.session)

    if record.state == "queued":
        tx.backlog_change += 1
        record.due = None if in_queue else tx.now
        tx.put(record)
    else:
        record.timeline.append(Event(tx.now, record.state, record.reason or outcome))
        session_queue.store_finished(tx, record)
    if overflows:
        await _tell_of_overflow(tx, record)
    return True


def _count_duplicate(tx: Tx, first: Record) -> None:
    first.duplicates += 1
    if first.duplicates <= TIMELINE_DUPLICATES:
        first.timeline.append(Event(tx.now, "duplicate"))
    tx.put(first)
    tx.tallies[first.channel, "duplicate"] += 1


async def _new_record(tx: Tx, message: Message, profile: Profile, ttl: float) -> Record:
    state, reason = _initial_state(tx, message, profile)
    record = Record(
        id=await tx.next_id(),
        key=message.key,
        channel=message.channel,
        state=state,
        received=tx.now,
        expires=0,
        timeline=[Event(tx.now, "received")],
        sender=message.sender,
        thread=message.thread,
        sent_at=message.sent_at,
        reason=reason,
    )
    keys.hold(tx, record, ttl)
    return record


def _initial_state(tx: Tx, message: Message, profile: Profile) -> tuple[State, str]:
    if message.ignored:
        return "ignored", message.ignored
    if message.unreadable:
        return "failed", f"unreadable: {message.unreadable}"
    earliest = tx.now + min(0, tx.clock.step)
    if profile.stale_after and message.sent_at is not None and earliest - message.sent_at > profile.stale_after:
        return "stale", "the platform dates it further back than any retry"
    # A date may be cut to the second.
    if message.sent_at and message.sent_at + (not message.sent_at % 1) <= tx.rules.restored_at:
        return "stale", restoration.REASON
    return "queued", ""


async def _overflows(tx: Tx, unfinished: int) -> bool:
    """Whether its session is full. Raises if the whole store is, so that the platform tries again."""
    if unfinished >= tx.rules.session_backlog:
        return True
    if await tx.backlog() >= tx.rules.backlog:
        raise BacklogFull(f"the backlog has reached limits.backlog ({tx.rules.backlog})")
    return False


async def _tell_of_overflow(tx: Tx, record: Record) -> None:
    """Once per flood: the next notice comes only after all that was queued at this one has run."""
    conversation = await conversations.of(tx, record)
    told = conversation.overflows.get(record.sender)
    head = await tx.session_queue(record.session, 1)
    if told is None or (head and head[0].id > told):
        conversation.overflows[record.sender] = record.id
        conversations.save(tx, conversation)
        await outbox.notify(tx, record, "overflow")
