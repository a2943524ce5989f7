"""`/new`, `/stop` and `/human`. They are obeyed on admission, so they overtake the queue and answer no question."""

from ...model.documents import Profile, Record
from ...model.message import Message, spelling
from .. import audit
from ..outbox import replies
from ..tx import ALL, Index, Tx
from . import cancellation, conversations, desk, endings

LONGEST = 100
STOP_BUTTON = "once:stop"  # the chat page's; it takes no word from a handler, so it works with every agent
LOOK_BACK = 100  # messages of the chat, for those that have ended early


def named_by(message: Message, profile: Profile) -> str | None:
    if message.choice == STOP_BUTTON and message.seen is not None:
        return "stop"
    if not profile.commands or len(message.text) > LONGEST or message.attachments or message.choice:
        return None
    return profile.commands.get(spelling(message.text))


async def obey(tx: Tx, record: Record, message: Message) -> str:
    """Carry out a command. Returns a line for the command's timeline."""
    command = named_by(message, await tx.profile(record.channel))
    if command == "human":
        await desk.call_person(tx, record, message, audit.party_of(message), "the customer asked for a person")
        return "called a person"
    reason = f"the sender said {command}: {record.key}"
    return await (_start_afresh if command == "new" else _stop)(tx, record, message, reason)


async def _theirs(tx: Tx, message: Message, index: Index, limit: int = ALL) -> list[Record]:
    """The sender's messages in this conversation, under any of their ids."""
    found: list[Record] = []
    for session in dict.fromkeys(message.spellings_of_session):
        found += await tx.find(Record, index, session, limit, newest=True)
    return [other for other in found if other.sender in message.spellings_of_sender and other.thread == message.thread]


async def _start_afresh(tx: Tx, record: Record, message: Message, reason: str) -> str:
    # A question left open would take the new conversation's first message for its answer.
    asking = [other for other in await _theirs(tx, message, "waiting") if other.ask_queue]
    await cancellation.cancel_all(tx, asking, reason)
    await conversations.start_afresh(tx, record)
    await endings.post(tx, record, "new_and_stopped" if asking else "new", await endings.begun_by(tx, asking))
    return "began a new conversation"


async def _stop(tx: Tx, record: Record, message: Message, reason: str) -> str:
    unfinished = [*await _theirs(tx, message, "waiting"), *await _theirs(tx, message, "queue")]
    ended_early = [other for other in await _theirs(tx, message, "session", LOOK_BACK) if other.may_be_carried_on]
    if not (stopped := sorted([*unfinished, *ended_early], key=lambda other: other.id)):
        await replies.notify(tx, record, "nothing_to_stop")
    else:
        await endings.post(tx, record, "stopped", await endings.begun_by(tx, stopped), heading="stopped_acting")
    await cancellation.cancel_all(tx, unfinished, reason)
    for other in ended_early:
        await cancellation.cancel(tx, other, reason)
    return f"stopped {len(stopped)} of its sender's messages"
