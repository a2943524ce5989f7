"""Recognises the later pieces of a long text that the sender's app has cut into several messages."""

from ...model.documents import Body, Question, Record
from ...model.message import Message
from .. import audit
from ..tx import Tx

PART_WAIT = 1.5  # seconds, for an album's next item, or a text's next piece
LOOKBACK = 10  # messages; others may write between two pieces
FULL_ANSWER = 200_000  # characters; each piece stores the whole answer again, and holds up its chat


async def piece_before(tx: Tx, message: Message) -> Record | None:
    """The sender's last message, if this new one goes on from it."""
    if message.sent_at is None:
        return None
    for record in await tx.find(Record, "session", message.session, LOOKBACK, newest=True):
        if record.kind == "message" and record.sender == message.sender:
            is_piece = record.cut and (await tx.need(Body, record.id)).message.is_continued_by(message)
            return record if is_piece else None
    return None


async def answer_to_extend(tx: Tx, piece: Record) -> Question | None:
    """The question that a piece has answered with free text, unless that is full or the handler has gone on."""
    question = await tx.get(Question, piece.answered) if piece.answered else None
    if question is None or question.approval or question.state != "answered":
        return None
    if question.decision is None or len(question.decision.text) >= FULL_ANSWER:
        return None
    asker = await tx.need(Record, question.record_id)
    return question if asker.state == "queued" and asker.attempts == question.entry else None


async def extend_answer(tx: Tx, record: Record, question: Question, text: str) -> str:
    """Add a later piece to an answer. Returns a line for the piece's timeline."""
    assert question.decision
    question.decision.text += text
    tx.put(question)
    await audit.extend_answer(tx, question)
    asker = await tx.need(Record, question.record_id)
    wait_for_rest(tx, asker, record)
    record.owner, record.answered = asker.key, question.id
    return f"answered {asker.key}: the message is a later piece of the answer"


def wait_for_rest(tx: Tx, asker: Record, answer: Record) -> None:
    """Hold back a message that is due to go on, while more of its answer may come."""
    if answer.cut and asker.due is not None:
        asker.due = tx.now + PART_WAIT
        tx.put(asker)


async def is_continued_by(tx: Tx, earlier: Record, later: Record) -> bool:
    if not earlier.cut:
        return False
    first, second = await tx.get_many(Body, [earlier.id, later.id])
    return first.message.is_continued_by(second.message)
