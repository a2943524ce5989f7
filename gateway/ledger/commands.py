"""`/new` and `/stop`. They are obeyed on admission, so they overtake the queue and answer no question."""

import unicodedata

from ..model.documents import Action, Profile, Record
from ..model.message import Message
from . import cancellation, conversations, outbox
from .tx import Tx

LONGEST = 100


def spelling(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def named_by(message: Message, profile: Profile) -> str | None:
    if not profile.commands or len(message.text) > LONGEST or message.attachments or message.choice or message.outsider:
        return None
    return profile.commands.get(spelling(message.text))


async def obey(tx: Tx, record: Record, command: str) -> str:
    """Returns what it did."""
    unfinished = await tx.waiting(record.session)
    if command == "stop":
        unfinished += await tx.session_queue(record.session, tx.rules.session_backlog + 1)
    theirs = [other for other in unfinished if (other.sender, other.thread) == (record.sender, record.thread)]
    if command == "new":  # a question left open would take the new conversation's first message for its answer
        theirs = [other for other in theirs if other.in_question_queue]
        await conversations.start_afresh(tx, record)
    for other in sorted(theirs, key=lambda other: -other.id):  # so that none is given the turn first
        await cancellation.cancel(tx, await tx.need(Record, other.id), f"its sender said {command}: {record.key}")
    if command == "new":
        await outbox.notify(tx, record, "new_and_stopped" if theirs else "new")
        return "began a new conversation"
    begun = await tx.steps_of(Action, *(other.id for other in theirs if other.attempts))
    acting = any(action.is_deed and action.state != "failed" for action in begun)
    acting |= any(other.open_actions for other in theirs)
    await outbox.notify(tx, record, "stopped_acting" if acting else "stopped" if theirs else "nothing_to_stop")
    return f"stopped {len(theirs)} of its sender's messages"
