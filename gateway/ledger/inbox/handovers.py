"""Whether a conversation is with the bot, waits for a person, or is with a person.

That one fact is a `Handover`, or its absence. Each hand-over also has a record in a session of its own, its *relay*,
which lists what has to pass between the two sides. A worker takes that list in order (`runtime/relay.py`).
"""

from ...model.address import Address
from ...model.documents import (
    PURGE,
    Body,
    Contact,
    Handover,
    Operator,
    Party,
    Passing,
    PassingKind,
    Record,
    StoredReply,
    conversation_id,
)
from ...model.key import session_of
from ...model.message import Message
from ...support.ids import join
from .. import audit
from ..outbox import replies
from ..outbox.replies import Content, Target
from ..tx import ALL, Tx, origin_of

Who = Party | Operator | None
NEVER = 1e11  # each hand-over's `due`; it puts them into an index, since a scan of Redis goes through all its keys
AFTER_ERASURE = "after erasure"  # the step of a hand-over's last notices, which name nobody and so are not erased


async def every(tx: Tx) -> list[Handover]:
    return await tx.not_due(Handover, PURGE, ALL)


def conversations_of(message: Message) -> list[str]:
    """Those whose hand-over would cover a message. In a direct chat, it also covers replies under its messages."""
    threads = [message.thread, *([""] if message.thread_root and not message.group else [])]
    return [conversation_id(session, thread) for thread in threads for session in message.spellings_of_session]


def relay_session(message: Message, conversation: str) -> str:
    return join(message.provider, message.account_id, f"desk {conversation}")


async def of(tx: Tx, message: Message) -> Handover | None:
    return next(iter(await tx.get_many(Handover, conversations_of(message))), None)


async def carried_by(tx: Tx, relay: Record) -> Handover | None:
    """The hand-over of this record, unless it has ended."""
    handover = await tx.get(Handover, relay.desk_work.conversation) if relay.desk_work else None
    return handover if handover and handover.record_id == relay.id else None


async def add(tx: Tx, relay_id: int, kind: PassingKind, record_id: int, text: str = "") -> None:
    """List something to be passed on. With only the console as the desk, there is nowhere to pass it."""
    record = await tx.need(Record, relay_id)
    assert record.desk_work
    if (desk := (await tx.profile(record.channel)).desk) and desk.to:
        record.desk_work.pending.append(Passing(await tx.next_id(record.session), kind, record_id, text))
        _wake(tx, record)


def _wake(tx: Tx, record: Record) -> None:
    if record.state == "waiting":
        record.due = tx.now
    tx.put(record)


async def copy_to_desk(tx: Tx, conversation: str, record: Record, text: str) -> None:
    """Show the desk what the bot has said in a conversation, if that is handed over."""
    if handover := await tx.get(Handover, conversation):
        await add(tx, handover.record_id, "bot", record.id, text)


async def note_words(tx: Tx, handover: Handover, channel: str, *, by_customer: bool) -> None:
    """Someone has written, so the silence begins anew. A customer who waits does not move their own deadline."""
    handover.unanswered_since = (handover.unanswered_since or tx.now) if by_customer else 0
    if handover.taken and (desk := (await tx.profile(channel)).desk):
        handover.deadline = tx.now + desk.idle
    tx.put(handover)


async def customer_target(tx: Tx, relay: Record) -> Target:
    message = (await tx.need(Body, relay.id)).message
    route = relay.route or message.route
    return Target(relay.channel, session_of(relay.owner), route, message.address, relay.sender, relay.thread)


async def tell_customer(tx: Tx, relay_id: int, notice: str) -> list[str]:
    """Say whom the customer is now writing to, after any words of a colleague that are still on their way.

    Returns the ids of the notice's parts, if it is posted at once.
    """
    record = await tx.need(Record, relay_id)
    assert record.desk_work
    if any(item.kind in ("colleague", "customer notice") for item in record.desk_work.pending):
        await add(tx, relay_id, "customer notice", relay_id, notice)
        return []
    return await post_notice(tx, record, notice)


async def post_notice(tx: Tx, relay: Record, notice: str) -> list[str]:
    assert relay.desk_work
    if (current := await tx.get(Handover, relay.desk_work.conversation)) and current.record_id != relay.id:
        return []  # a later hand-over has begun, so this is no longer true
    profile, target = await tx.profile(relay.channel), await customer_target(tx, relay)
    if profile.window and not await _is_within_reach(tx, target, profile.window):
        return []
    content = Content("reply", notice, [*profile.notice(notice, relay.language)], target=target)
    if relay.kind == "erased" and (await tx.need(Body, relay.id)).message.group:  # the other members must still hear it
        content = content._replace(step=AFTER_ERASURE, target=target._replace(to=""))
    return await replies.post(tx, relay, content)


async def _is_within_reach(tx: Tx, target: Target, window: float) -> bool:
    """Outside the window, a notice would fail or cost a template, unless it joins replies that wait there already."""
    if (contact := await tx.get(Contact, Address.parse(target.address).session)) is None:
        return False
    is_open = tx.now <= contact.wrote_at + window
    return is_open or any(reply.state == "queued" for reply in await tx.get_many(StoredReply, contact.held))


async def close(tx: Tx, handover: Handover, outcome: str, who: Who = None, reason: str = "") -> None:
    """Give the conversation back to the bot. Its record ends once it has passed everything on."""
    tx.delete(handover)
    await audit.add_handover(tx, handover.record_id, outcome, who, reason)
    is_unanswered = outcome == "unanswered"
    await tell_customer(tx, handover.record_id, "nobody_answered" if is_unanswered else "back_with_bot")
    desk_notice = "desk_unanswered" if is_unanswered else "desk_closed"
    await add(tx, handover.record_id, "desk notice", handover.record_id, desk_notice)
    record = await tx.need(Record, handover.record_id)
    assert record.desk_work
    record.desk_work.needs_person = is_unanswered
    _wake(tx, record)


async def follow_settings(tx: Tx, id: str) -> None:
    """End a hand-over if its account no longer has a `desk`, or show it to the desk's chat if that is another."""
    if (handover := await tx.get(Handover, id)) is None:
        return
    record = await tx.need(Record, handover.record_id)
    assert record.desk_work
    if (desk := (await tx.profile(record.channel)).desk) is None:
        handover.deadline = tx.now
        tx.put(handover)
        _wake(tx, record)
    elif not any(item.kind == "card" for item in record.desk_work.pending):
        card = await tx.get(StoredReply, record.desk_work.card) if record.desk_work.card else None
        if card is None or card.address != desk.to:
            await add(tx, record.id, "card", record.id)


async def abandon(tx: Tx, record: Record) -> None:
    """Leave nobody waiting for a hand-over whose record has ended early, as by a restore, crashes or a cancel."""
    assert record.desk_work
    pending, record.desk_work.pending = record.desk_work.pending, []
    for words in await tx.get_many(Record, [item.record_id for item in pending if item.kind == "colleague"]):
        await replies.notify(tx, words, "desk_undelivered", "undelivered")
    if handover := await carried_by(tx, record):
        tx.delete(handover)
        await audit.add_handover(tx, record.id, "ended", None, record.reason)
    if handover or any(item.kind == "customer notice" for item in pending):
        await post_notice(tx, record, "back_with_bot")
    if handover or any(item.kind == "desk notice" for item in pending):
        await _tell_desk_of_early_end(tx, record)


async def _tell_desk_of_early_end(tx: Tx, relay: Record) -> None:
    """No worker will take the record again, so the notice goes where its card went, with that card's heading."""
    assert relay.desk_work
    if (await origin_of(tx)).is_halted:
        return  # a restore says nothing, since the store may be a copy
    card = await tx.get(StoredReply, relay.desk_work.card) if relay.desk_work.card else None
    if not (card and (desk := (await tx.profile(relay.channel)).desk) and card.address == desk.to):
        return
    profile = await tx.profile(card.channel)
    step, parts = AFTER_ERASURE, profile.notice("desk_ended", relay.language)
    if relay.kind != "erased":  # a desk without threads shows many conversations together
        step, parts = "desk ended", replies.joined(profile, *parts, card.text.partition("\n\n")[0])
    content = Content("desk", step, [*parts], target=Target.of(card), handover=relay.id, under=card.id)
    await replies.post(tx, relay, content)
