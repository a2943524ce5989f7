"""Tells a person, when they next write, what a restore has taken from them.

They are not told sooner, because the store may be a copy whose original still has their hand-over and their reminders.
"""

from ...model.documents import Body, Record, StoredReply
from ...model.message import Message
from ..outbox import replies
from ..outbox.replies import Content, Target
from ..tx import Tx
from . import handovers, reminders


async def tell(tx: Tx, record: Record, message: Message) -> None:
    """Call this for a message that the bot will answer."""
    if not ((profile := await tx.profile(record.channel)).desk or profile.sets_reminders):
        return
    target = await replies.own_target(tx, record)
    if profile.desk:
        await _release_notice(tx, message, target)
    for reminder in await reminders.interrupted(tx, message):
        raw = (await tx.need(Body, reminder.id)).message.raw
        if reminder.needs_person or raw["at"] > tx.now:  # or else an operator has found that it was sent
            parts = replies.joined(profile, *profile.notice("reminder_held", reminder.language), *raw["parts"])
            await replies.post(tx, reminder, Content("notice", f"held {reminder.changed_at}", [*parts], target=target))


async def _release_notice(tx: Tx, message: Message, target: Target) -> None:
    """Send the news that the bot is back, which the restore has held like every unsent reply."""
    for conversation in handovers.conversations_of(message):
        latest = await tx.find(Record, "session", handovers.relay_session(message, conversation), 1, newest=True)
        for reply in await tx.owned_by(StoredReply, *(one.id for one in latest if one.state == "interrupted")):
            if (reply.step, reply.state, reply.attempts, reply.erased) == ("back_with_bot", "unknown", 0, False):
                reply = await tx.need(StoredReply, reply.id)
                reply.route = target.route if reply.thread == target.thread else reply.route
                await replies.enqueue(tx, reply, "the customer has written again")
