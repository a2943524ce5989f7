"""How a conversation changes hands, and what becomes of the messages on its two sides."""

from msgspec.structs import replace

from ...model.documents import Body, DeskWork, Handover, Record, StoredReply, conversation_id
from ...model.key import Key, session_of
from ...model.message import Message, spelling
from ...model.states import State
from ...support.errors import Refused
from ...support.ids import join
from .. import audit
from ..outbox import contacts, replies
from ..tx import Tx
from . import amendments, cancellation, conversations, handovers, session_queue, stand_ins, turns
from .handovers import NEVER, Who

PASSED = "passed to the desk"
NO_DESK = "the account has no `desk`, so there is no person to call"
LONGEST_REASON = 1000


async def begin(tx: Tx, cause: Record, message: Message, who: Who, reason: str, id: str) -> Handover | None:
    """Hand over the message's conversation. Returns None if it is so already, or if this `id` has done that before."""
    if (desk := (await tx.profile(cause.channel)).desk) is None:
        raise Refused(NO_DESK)
    conversation = conversation_id(message.session, message.thread)
    key = f"{handovers.relay_session(message, conversation)}|{join(id)}"
    if await handovers.of(tx, message) or await tx.newest(key):
        return None
    record = await stand_ins.add(tx, "handover", cause, message.stand_in(key, reason[:LONGEST_REASON]), message.key)
    record.desk_work = DeskWork(conversation)
    handover = Handover(conversation, record.id, tx.now, tx.now + desk.wait, unanswered_since=tx.now, due=NEVER)
    tx.put(handover)
    _wait(tx, record, handover)
    await audit.add_handover(tx, record.id, "begun", who, reason[:LONGEST_REASON])
    await handovers.add(tx, record.id, "card", record.id)
    return handover


async def call_person(tx: Tx, caller: Record, message: Message, who: Who, reason: str) -> None:
    """Let a conversation wait for a person. The message that calls for one goes on."""
    if handover := await begin(tx, caller, message, who, reason, f"{caller.id}.{caller.waits}"):
        if caller.attempts and not caller.waits:  # the history, and so the card, lacks it as yet
            await handovers.add(tx, handover.record_id, "customer", caller.id)
        await _silence_bot(tx, handover, sparing=caller.id)
        caller.prompted += await handovers.tell_customer(tx, handover.record_id, "waiting_for_person")
        tx.put(caller)


async def take(tx: Tx, handover: Handover, who: Who, reason: str = "") -> None:
    """Put the conversation with a person, unless it is with one."""
    if not handover.taken:
        handover.taken = await audit.add_handover(tx, handover.record_id, "taken", who, reason)
        await _silence_bot(tx, handover)
        await handovers.tell_customer(tx, handover.record_id, "with_person")
        record = await tx.need(Record, handover.record_id)
        await handovers.note_words(tx, handover, record.channel, by_customer=handover.is_unanswered)
        record.reason = "with a person"
        record.due = min(record.due, handover.deadline) if record.due and record.state == "waiting" else record.due
        tx.put(record)


async def _silence_bot(tx: Tx, handover: Handover, sparing: int = 0) -> None:
    """Pass on the messages that have not begun, and stop those under way. One that has waited goes on."""
    relay = await tx.need(Record, handover.record_id)
    session = session_of(relay.owner)
    unfinished = [*await tx.find(Record, "queue", session), *await tx.find(Record, "waiting", session)]
    here = [one for one in unfinished if one.thread == relay.thread and one.id != sparing and not one.stopping]
    for found in sorted(here, key=lambda one: one.id):
        record = await tx.need(Record, found.id)
        if record.state != "running" and not record.has_steps:
            if record.state == "waiting":
                await session_queue.requeue(tx, record, PASSED)
            await session_queue.finish(tx, record, "done", PASSED)
            await pass_to_desk(tx, handover, record)
        elif record.open_request and record.waits:  # no model will hear that its sender has changed their mind
            if (await tx.profile(record.channel)).commands.get("/stop") == "stop":
                await replies.notify(tx, record, "request_stands", f"stands {relay.id}")
        elif not record.waits:
            await handovers.add(tx, relay.id, "customer", record.id)
            await cancellation.tell_of_stop(tx, record, [record])
            await cancellation.cancel(tx, record, "the conversation was handed over to a person")


async def pass_to_desk(tx: Tx, handover: Handover, record: Record) -> None:
    """Take a customer's message, or its edit or recall, to the desk and into the history."""
    message = (await tx.need(Body, record.id)).message
    if not message.amends:
        relay = await tx.need(Record, handover.record_id)
        if record.thread == relay.thread:  # an earlier route may expire
            relay.owner, relay.route = record.key, message.route or relay.route
            tx.put(relay)
        if not message.choice:  # its question's message tells the history of a tap
            await turns.note_at_desk(tx, replace(record, thread=relay.thread))
    elif message.recalls:
        await _forget_recalled(tx, handover, message)
    await handovers.note_words(tx, handover, record.channel, by_customer=handover.is_unanswered or not message.amends)
    await handovers.add(tx, handover.record_id, "customer", record.id)


async def trace_recall(tx: Tx, recall: Message) -> tuple[Message, Handover | None]:
    """Give a recall that names no sender the sender and thread of its message, and find that message's hand-over."""
    target = await amendments.target_of(tx, recall)
    if target is None or target.kind != "message":
        return recall, None
    message = (await tx.need(Body, target.id)).message
    if (handover := await handovers.of(tx, message)) is None:
        return recall, None
    names = ("sender", "sender_name", "sender_aliases", "group", "thread")
    return replace(recall, **{name: getattr(message, name) for name in names}), handover


async def _forget_recalled(tx: Tx, handover: Handover, recall: Message) -> None:
    """Keep recalled words from the bot, which has yet to read them."""
    target, relay = await amendments.target_of(tx, recall), await tx.need(Record, handover.record_id)
    if target and (not recall.sender or target.sender in recall.spellings_of_sender):
        conversation = await conversations.of(tx, replace(target, thread=relay.thread))
        for turn in (turn for turn in conversation.turns if turn.record_id == target.id and turn.at_desk):
            turn.said = conversations.NOT_KEPT
            tx.put(conversation)


async def hear_owner(tx: Tx, record: Record, echo: Message) -> None:
    """The account's owner has written to a customer from the platform's own app, and so takes the conversation."""
    known = (await contacts.load(tx, *echo.contact_ids)).owner  # the app may name them by another of their ids
    id = Key.parse(f"{known}|").session_key.partition(":")[2]
    customer = replace(echo, session_key=id, sender=id, sender_aliases=[*echo.sender_ids - {id}], key="")
    reason = "the owner has written from the platform's app"
    handover = await handovers.of(tx, customer) or await begin(tx, record, customer, None, reason, str(record.id))
    assert handover
    await take(tx, handover, None, reason)
    await turns.note_owner(tx, customer)
    await handovers.note_words(tx, handover, record.channel, by_customer=False)
    await handovers.add(tx, handover.record_id, "team", record.id)


async def named_by(tx: Tx, message: Message) -> set[int]:
    """The hand-overs whose posts in this chat the message quotes, or has at the root of its thread."""
    posts: list[StoredReply | None] = [await tx.reply_known_as(id) for id in (message.thread_root, message.quoted_id)]
    return {post.handover for post in posts if post and post.kind == "desk" and post.session in message.sessions}


async def is_at_desk(tx: Tx, message: Message) -> bool:
    """Whether a message is in a desk's chat, or names a hand-over in a chat that was one."""
    return await _is_in_desk_chat(tx, message) or bool(await named_by(tx, message))


async def _is_in_desk_chat(tx: Tx, message: Message) -> bool:
    return not (await tx.profile(message.channel)).desk_chats.keys().isdisjoint(message.sessions)


async def is_from_colleague(tx: Tx, message: Message) -> bool:
    """Whether its sender is in the `by` of this chat's desk, or of the desk whose hand-over it names."""
    chats = (await tx.profile(message.channel)).desk_chats
    colleagues = {id for session in message.sessions for id in chats.get(session, ())}
    for relay in await tx.get_many(Record, [*await named_by(tx, message)]):
        colleagues.update(desk.by if (desk := (await tx.profile(relay.channel)).desk) else ())
    return bool(colleagues & message.sender_ids)


def _keep_as_colleagues(tx: Tx, record: Record, message: Message) -> Message:
    """Store a message so that it can never run, and without what it quotes, which may be a customer's."""
    record.kind = "colleague"
    own_files = [file for file in message.attachments if not file.is_quoted]
    tx.put(Body(record.id, own := replace(message, quoted="", quoted_id="", raw={}, attachments=own_files)))
    return own


async def set_aside(tx: Tx, record: Record, message: Message, state: State) -> None:
    """Keep a colleague's or the owner's message that is unfit, and tell a colleague whose answer it was."""
    _keep_as_colleagues(tx, record, message)
    if state != "cancelled" and not message.amends and await named_by(tx, message):
        await replies.notify(tx, record, "desk_undelivered", "undelivered")


def says_done(text: str) -> bool:
    return spelling(text) == "/done"


async def hear_colleague(tx: Tx, record: Record, message: Message) -> tuple[State, str]:
    """Act on a message in a desk's chat. Returns its state, and why."""
    named = await named_by(tx, message)
    relay = await tx.get(Record, named.pop()) if len(named) == 1 else None
    own_files = _keep_as_colleagues(tx, record, message).attachments
    if not await _is_in_desk_chat(tx, message):  # nothing says any more which words there are meant for a customer
        return await _refuse(tx, record, "desk_moved", "this chat is no longer a desk")
    if relay is None or not (message.text.strip() or own_files):
        return await _refuse(tx, record, "desk_unnamed", "it names no one conversation, or is empty")
    desk = (await tx.profile(relay.channel)).desk
    if desk is None or message.sender_ids.isdisjoint(desk.by):
        return await _refuse(tx, record, "desk_forbidden", "its sender is not in the desk's `by`")
    if (handover := await handovers.carried_by(tx, relay)) is None:
        return await _refuse(tx, record, "desk_too_late", "that hand-over has ended")
    record.owner = relay.key
    if says_done(message.text) and not own_files:
        await handovers.close(tx, handover, "given back", audit.party_of(message))
        return "done", "gave the conversation back to the bot"
    await take(tx, handover, audit.party_of(message))
    await handovers.note_words(tx, handover, relay.channel, by_customer=False)
    await handovers.add(tx, relay.id, "colleague", record.id)
    return "done", "passed to the customer"


async def _refuse(tx: Tx, record: Record, notice: str, reason: str) -> tuple[State, str]:
    await replies.notify(tx, record, notice)
    return "ignored", f"not passed on: {reason}"


async def hear_console(tx: Tx, record: Record, relay_id: int, who: Who) -> None:
    """An operator answers from the console. Raises `Refused` if the hand-over has ended."""
    relay = await tx.get(Record, relay_id)
    if relay is None or (handover := await handovers.carried_by(tx, relay)) is None:
        raise Refused("the conversation has gone back to the bot, so nothing was sent; take it first")
    await take(tx, handover, who)
    await handovers.note_words(tx, handover, relay.channel, by_customer=False)
    await handovers.add(tx, relay_id, "team", record.id)


def _wait(tx: Tx, record: Record, handover: Handover) -> None:
    session_queue.enter(tx, record, "waiting", "with a person" if handover.taken else "for a person")
    record.due = handover.deadline
    tx.put(record)


async def check_deadline(tx: Tx, record: Record) -> None:
    """Handle a hand-over's record that is due: its time has run out, or it has something to pass on."""
    handover = await handovers.carried_by(tx, record)
    if handover and tx.now >= handover.deadline:
        outcome = "unanswered" if handover.is_unanswered else "given back"
        await handovers.close(tx, handover, outcome, reason="its time has run out")
        handover, record = None, await tx.need(Record, record.id)
    assert record.desk_work
    if handover is None or record.desk_work.pending:
        return await session_queue.requeue(tx, record, "")
    record.due = handover.deadline
    return tx.put(record)


async def rest(tx: Tx, record: Record) -> None:
    """End a worker's turn at a hand-over's record."""
    assert record.desk_work
    # Each message adds these steps, and the audit trail has the changes of hands.
    record.timeline, record.crashes = record.timeline[:1], 0
    if record.stopping:
        await session_queue.finish(tx, record, "cancelled", record.stopping)
    elif record.desk_work.pending:
        session_queue.run_again(tx, record)
    elif handover := await handovers.carried_by(tx, record):
        _wait(tx, record, handover)
        await session_queue.make_next_due(tx, record.session)
    elif record.desk_work.needs_person:
        await session_queue.finish(tx, record, "failed", "the customer asked for a person, and nobody answered them")
    else:
        await session_queue.finish(tx, record, "done")
