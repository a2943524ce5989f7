"""Admission: the single write that stores a message, its key and its place in the queue before the ack."""

from msgspec.structs import replace

from ...model.documents import Body, Event, Record
from ...model.message import Message
from ...model.outcome import Outcome
from ...model.states import State
from .. import last_word
from ..outbox import contacts, files, replies
from ..tx import Tx
from . import (
    after_restore,
    amendments,
    answers,
    commands,
    credentials,
    desk,
    floods,
    keys,
    languages,
    open_calls,
    pieces,
    session_queue,
    strangers,
    ticks,
)
from .classify import Classification, classify
from .sends import NewSend

TIMELINE_DUPLICATES = 100  # later ones are only counted


async def admit(tx: Tx, item: Message | NewSend, ttl: float) -> Record | Outcome:
    """Store a message or a send and its key in one write. Returns the record, or why none was made."""
    first = await keys.live_record(tx, item.key)
    credential = item.credential if isinstance(item, Message) else None
    used = await credentials.bind(tx, credential) if credential else None  # a duplicate may bring a new one
    if first and first.kind != "placeholder":
        return _count_duplicate(tx, first)
    if isinstance(item, NewSend):
        return await _admit_send(tx, item, ttl)
    if credential:
        item = replace(item, credential=None)
        if used:
            credentials.check_body(used, credential)
    profile = await tx.profile(item.channel)
    amended = first if first and first.sender in ("", item.sender) else None  # nobody amends another's message
    arrival = await classify(tx, item, profile, amended)
    if profile.has_ticks and not await ticks.advance(tx, item):
        return Outcome.DUPLICATE
    calls = await open_calls.with_room(tx, item.channel, item.sender) if profile.serves_tools else None
    if used:
        credentials.check_answer(used, arrival.hearing.question)
    if tx.may_have_open_questions and not item.edits:  # an edit may change nothing, so `amendments` decides
        await last_word.note_talk(tx, item)
    amends = item.amends
    if profile.window and item.route and not (amends or item.from_owner):
        await contacts.note(tx, item)
    if arrival.kind == "turned_away":
        if not amends:  # whoever edits or deletes a message in a group need not have written to the bot
            await strangers.note(tx, item, ttl)
        return Outcome.DENIED
    if arrival.kind in ("ordinary", "answer", "command", "overflow") and await floods.is_in_a_loop(tx, item):
        arrival = Classification("unfit", unfit_as=("failed", floods.LOOP), handover=arrival.handover)
    if profile.desk and arrival.kind == "amendment" and not item.sender:
        item, handover = await desk.trace_recall(tx, item)
        arrival = arrival._replace(handover=handover)
    record = await _new_record(tx, item, ttl)
    record.sender, record.thread, record.sent_at = item.sender, item.thread, item.sent_at
    record.album, record.cut = item.album, item.joiner is not None
    record.language = await languages.choose(tx, item, profile, arrival.hearing.question)
    record.own_history = item.group and profile.group_history == "each"
    record.kind = "amendment" if amends else "message"
    message = await amendments.catch_up(tx, amended, record, item) if amended else item
    if first:
        await amendments.drop_placeholder(tx, first)
    if calls:
        open_calls.add(tx, calls, record)
    tx.put(Body(record.id, message))
    for file in message.stored_files:
        await files.keep_with_message(tx, file, record.id)
    await _handle(tx, record, message, arrival)
    return record


async def _handle(tx: Tx, record: Record, message: Message, arrival: Classification) -> None:
    """Queue the new record, or finish it at once, as its kind of arrival requires."""
    if arrival.handover:
        await desk.pass_to_desk(tx, arrival.handover, record)
    match arrival.kind:
        case "ordinary":
            _queue(tx, record, arrival.queue_length)
            if tx.rules.restored_at:
                await after_restore.tell(tx, record, message)
        case "for_desk":
            _finish(tx, record, "done", desk.PASSED)
        case "at_desk" if arrival.unfit_as[1]:
            await desk.set_aside(tx, record, message, arrival.unfit_as[0])
            _finish(tx, record, *arrival.unfit_as)
        case "at_desk":
            _finish(tx, record, *await desk.hear_colleague(tx, record, message))
        case "from_owner":
            await desk.hear_owner(tx, record, message)
            _finish(tx, record, "done", "the owner wrote this to the customer")
        case "answer":
            outcome = await answers.apply(tx, record, message, arrival.hearing)
            if answers.also_runs(arrival.hearing, message) and not arrival.handover:
                record.note(tx.now, "heard", outcome)
                _queue(tx, record, await tx.queue_length(record.session))  # the answer may have queued its asker
            else:
                _finish(tx, record, "done", outcome=outcome)
        case "rest_of_answer" if question := arrival.hearing.question:
            _finish(
                tx, record, "done", outcome=await pieces.extend_answer(tx, record, question, arrival.hearing.answer)
            )
        case "amendment":
            _finish(tx, record, "done", outcome=await amendments.apply(tx, record, message))
        case "command":
            _finish(tx, record, "done", outcome=await commands.obey(tx, record, message))
            if arrival.handover:  # no command brings the bot back
                await replies.notify(
                    tx, record, "with_person" if arrival.handover.taken else "waiting_for_person", "desk"
                )
        case "overflow":
            _finish(
                tx,
                record,
                "ignored",
                f"the session's queue is full: it already has {tx.rules.session_backlog} queued messages",
            )
            await floods.tell_of_overflow(tx, record)
        case "unfit":
            _finish(tx, record, *arrival.unfit_as)


def _count_duplicate(tx: Tx, first: Record) -> Outcome:
    first.duplicates += 1
    if first.duplicates <= TIMELINE_DUPLICATES:
        first.note(tx.now, "duplicate")
    tx.put(first)
    tx.tallies[first.channel, "duplicate"] += 1
    return Outcome.DUPLICATE


async def _admit_send(tx: Tx, new: NewSend, ttl: float) -> Record:
    record = await _new_record(tx, new, ttl)
    record.kind = "send"
    tx.put(Body(record.id, send=new.send))
    _finish(tx, record, "done", outcome=f"to be sent to {new.send.to}")
    if new.content.handover:
        await desk.hear_console(tx, record, new.content.handover, new.send.operator)
    await replies.post(tx, record, new.content)
    return record


async def _new_record(tx: Tx, item: Message | NewSend, ttl: float) -> Record:
    record = Record(
        await tx.next_id(), item.key, item.channel, "queued", tx.now, tx.now, 0, [Event(tx.now, "received")]
    )
    keys.reserve(tx, record, ttl)
    tx.tallies[item.channel, "accepted"] += 1
    return record


def _queue(tx: Tx, record: Record, in_queue: int) -> None:
    tx.backlog_change += 1
    record.due = None if in_queue else tx.now
    tx.put(record)


def _finish(tx: Tx, record: Record, state: State, reason: str = "", outcome: str = "") -> None:
    record.enter(state, tx.now, reason, outcome)
    session_queue.store_finished(tx, record)
