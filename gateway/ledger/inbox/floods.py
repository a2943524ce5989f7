"""Too many messages in one chat: a sender who floods it, or an auto-responder that answers whatever the bot says."""

from ...model.documents import Body, Pace, Record, StoredReply, Streak
from ...model.message import Message
from ...support.ids import derive
from ..outbox import replies
from ..tx import Tx

TELL_AGAIN_AFTER = 60  # seconds
ROUNDS, SLOW_ROUNDS = 30, 300
# Seconds after a reply: only a machine keeps up the first pace, but a person can keep up the second.
AT_ONCE, SOON = 1, 10
LOOK_EVERY = 8  # count the bot's replies after every so many messages
IN_FLIGHT = 1  # a reply can be answered before it is recorded as sent
LOOP = "not answered, to end a loop: the sender looks like an auto-responder; if it is a person, retry the message"


async def tell_of_overflow(tx: Tx, record: Record) -> None:
    """Tell a sender, once for each flood, that their messages were skipped.

    A flood is over when one of the session's messages has been queued again, or after a minute.
    """
    id = derive("overflow", record.session, record.sender)
    told_at = (await tx.get(Pace, id) or Pace(id, [0])).sent[0]
    (newest,) = await tx.find(Record, "queue", record.session, 1, newest=True)
    if newest.id / 1e6 > told_at or tx.now > told_at + TELL_AGAIN_AFTER:
        tx.put(Pace(id, [record.id / 1e6], due=tx.now + TELL_AGAIN_AFTER))
        await replies.notify(tx, record, "overflow")


async def is_in_a_loop(tx: Tx, message: Message) -> bool:
    """Count a message that an auto-responder may have sent. True once there have been too many."""
    if (cause := await _what_may_have_caused(tx, message)) is None:
        return False
    id = derive("loop", message.session, message.sender, message.text)
    streak = await tx.get(Streak, id)
    if streak is None or (await tx.need(Record, cause.record_id)).received > streak.last_at:  # something came between
        streak = Streak(id, cause.record_id)
    streak.last_at, streak.due, streak.messages = tx.now, tx.now + 10 * SOON, streak.messages + 1
    streak.weight += SLOW_ROUNDS // ROUNDS if tx.now < cause.changed_at + AT_ONCE else 1
    # An auto-responder writes at most once for each reply, so a sender who writes more often is a person.
    if not streak.is_a_person and (streak.weight > SLOW_ROUNDS or streak.messages % LOOK_EVERY == 0):
        told = await tx.sent_replies(message.session, streak.since, streak.messages)
        streak.is_a_person = streak.messages > len(told) + IN_FLIGHT
    tx.put(streak)
    return streak.weight > SLOW_ROUNDS and not streak.is_a_person


async def _what_may_have_caused(tx: Tx, message: Message) -> StoredReply | None:
    """The bot's latest reply, if this message could be an auto-responder's answer to it; otherwise None."""
    if message.from_program or message.seen is not None or message.choice or not message.text:
        return None
    if not tx.may_have_replied(message.session, tx.now - SOON):
        return None
    for reply in await tx.find(StoredReply, "session", message.session, 1, newest=True):
        is_fresh = reply.changed_at > tx.now - SOON
        if is_fresh and (reply.kind != "reply" or (await tx.need(Body, reply.record_id)).content.text == message.text):
            return reply
    return None
