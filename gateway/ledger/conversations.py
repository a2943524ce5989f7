"""What outlasts a run: a conversation's history, and the order in which its messages may ask a sender."""

from ..model.documents import Conversation, Record, Turn
from .tx import Tx

MAX_HISTORY_CHARACTERS = 32_000
MAX_TURNS = 1000


async def of(tx: Tx, record: Record) -> Conversation:
    return await tx.get(Conversation, record.conversation) or Conversation(record.conversation)


def save(tx: Tx, conversation: Conversation) -> None:
    conversation.due = None if conversation.question_queues else tx.now + tx.rules.history
    tx.put(conversation)


async def history(tx: Tx, record: Record) -> list[Turn]:
    return (await of(tx, record)).turns


async def add_turn(tx: Tx, record: Record, said: str, answered: str) -> None:
    conversation = await of(tx, record)
    kept, size = [], 0
    for turn in reversed([*conversation.turns[1 - MAX_TURNS :], Turn(tx.now, said, answered)]):
        size += len(turn.said) + len(turn.answered)
        if size > MAX_HISTORY_CHARACTERS:
            break
        kept.append(turn)
    conversation.turns = kept[::-1]
    save(tx, conversation)


async def is_behind_a_question(tx: Tx, record: Record) -> bool:
    queue = (await of(tx, record)).question_queues.get(record.sender)
    return queue is not None and queue[0] != record.id


async def join_question_queue(tx: Tx, record: Record) -> bool:
    """True if the record is first, and so may ask. It keeps its place until it is finished."""
    conversation = await of(tx, record)
    queue = conversation.question_queues.setdefault(record.sender, [])
    if not record.in_question_queue:
        record.in_question_queue = True
        queue.append(record.id)
        save(tx, conversation)
    return queue[0] == record.id


async def leave_question_queue(tx: Tx, record: Record) -> int | None:
    """The id of the record whose turn it now is to ask."""
    conversation = await of(tx, record)
    first, *_ = queue = conversation.question_queues[record.sender]
    queue.remove(record.id)
    record.in_question_queue = False
    if not queue:
        del conversation.question_queues[record.sender]
    save(tx, conversation)
    return queue[0] if queue and first == record.id else None
