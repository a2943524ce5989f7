"""Chooses, once on admission, the language of all that the gateway says about a message."""

from ...model.documents import Profile, Question, Record, StoredReply
from ...model.language import Language, language_of
from ...model.message import Message
from ..tx import Tx

LOOK_BACK = 10  # messages and replies


async def choose(tx: Tx, message: Message, profile: Profile, answers: Question | None) -> Language:
    """The language of the message's own words, or else of what was written before it in that chat.

    `answers` is the question that the message answers, if any. Only a message with no words costs a read.
    """
    if profile.language != "auto":
        return profile.language
    if not message.choice and (own := language_of(message.text)):  # a tap's text is the bot's own label
        return own
    recent = [record for record in await _recent(tx, message.session) if record.language in ("en", "zh")]
    theirs = [record for record in recent if record.sender == message.sender]
    if answers and answers.language and not theirs:
        return answers.language
    latest = max(theirs or recent, key=lambda record: record.id, default=None)
    return (latest and latest.language) or "both"


async def _recent(tx: Tx, session: str) -> list[Record]:
    """A session's latest messages. No index lists the finished ones, so those are found through their replies."""
    replies = await tx.find(StoredReply, "session", session, LOOK_BACK, newest=True)
    return [
        *await tx.get_many(Record, [*{reply.record_id for reply in replies if not reply.outbox}]),
        *await tx.find(Record, "queue", session, LOOK_BACK, newest=True),
        *await tx.find(Record, "waiting", session, LOOK_BACK, newest=True),
    ]
