"""Writes a message into its conversation's history as things happen: when it waits, acts or ends, well or not."""

from typing import NamedTuple

from ...model import remarks
from ...model.documents import Body, Conversation, Question, Record, StoredReply, ToolCall, Turn, conversation_id
from ...model.message import Message, as_prompt, as_text
from ..tx import Tx
from . import conversations, handovers
from .conversations import EXCERPT, MAX_HISTORY_CHARACTERS, NO_MESSAGE, NOT_KEPT

# What stands in a history for words that it lacks
GOES_ON = "[no message: the assistant goes on with an earlier one]"
STOPPED = "[This was stopped, and will not be carried on.]"
BY_OWNER = "[A person from our team wrote:]"


class Told(NamedTuple):
    """What an entry knows and the store does not."""

    said: str = ""  # the message as the agent got it, so after any middleware
    pictures: list[str] = []
    texts: dict[str, str] = {}  # the Markdown of its replies, by their steps
    calls: list[ToolCall] = []
    final: str = ""  # the reply that the agent has returned


async def note(tx: Tx, record: Record, told: Told = Told(), *, is_done: bool = False) -> None:  # noqa: B008
    """Add what has happened since the last note. The caller stores the record.

    A message that is done without a word or a tool call is left out, so that it costs no write.
    """
    is_plain = is_done and record.attempts == 1 and not (told.texts or record.remote)  # so the outbox has nothing
    shown = [] if is_plain else await _shown_since(tx, record, told.texts)
    answered = "\n\n".join(filter(None, [*shown, told.final.strip(), STOPPED if record.state == "cancelled" else ""]))
    has_news = answered or told.calls or not (is_done or record.noted)
    if record.kind == "erased" or not has_news:
        return
    if answered and (await tx.profile(record.channel)).desk:
        await handovers.copy_to_desk(tx, record.conversation, record, answered)
    conversation = await conversations.of(tx, record)
    if conversations.has_moved_on(conversation, record):
        return
    calls = _update_calls(conversation, record, told.calls) if record.noted else told.calls
    if answered or calls or not record.noted:
        turn = await _turn_for(tx, conversation, record, told)
        turn.at, turn.answered = tx.now, "\n\n".join(filter(None, (turn.answered, answered)))
        turn.calls = [*turn.calls, *calls]
    if not is_done:
        record.noted = await tx.next_id(record.session)
    conversations.save_turns(tx, conversation)


async def note_at_desk(tx: Tx, record: Record) -> None:
    """Add a message that has gone to the desk. A colleague's answers join the history as sends do."""
    if not record.noted:
        conversation = await conversations.of(tx, record)
        conversation.turns.append(
            Turn(tx.now, await _as_written(tx, record), "", record.sender, record.id, at_desk=True)
        )
        conversations.save_turns(tx, conversation)


async def note_owner(tx: Tx, echo: Message) -> None:
    """Add what the account's owner has written to a customer."""
    id = conversation_id(echo.session, "")
    conversation = await tx.get(Conversation, id) or Conversation(id)
    conversation.turns.append(Turn(tx.now, NO_MESSAGE, f"{BY_OWNER} {as_text(echo)}", echo.sender, at_desk=True))
    conversations.save_turns(tx, conversation)


async def note_early_end(tx: Tx, record: Record) -> None:
    """Add how a message that has run has ended, unless that was well. Call this once it is in its new state."""
    if not record.attempts:
        return
    await note(tx, record)
    conversation = await conversations.of(tx, record)
    for turn in (turn for turn in conversation.turns if turn.record_id == record.id):
        turn.has_failed = record.state == "failed"
        if record.kind == "recalled":
            turn.said, turn.pictures = NOT_KEPT, []
        tx.put(conversation)


async def note_restore(tx: Tx, record: Record) -> None:
    """Put a call that was waiting in doubt, since it may have been approved and made after the backup."""
    conversation = await conversations.of(tx, record)
    for call in (call for turn in conversation.turns if turn.record_id == record.id for call in turn.calls):
        if call.state == "waiting":
            call.state = "unknown"
            tx.put(conversation)


async def erase_reason(tx: Tx, question: Question) -> None:
    """Take an approver's reason out of the result of the call that they refused."""
    if question.decision and question.decision.reason and (record := await tx.get(Record, question.record_id)):
        conversation = await conversations.of(tx, record)
        for call in (call for turn in conversation.turns if turn.record_id == record.id for call in turn.calls):
            if call.number == question.key:
                call.result = call.result.partition("\n")[0]
                tx.put(conversation)


async def _shown_since(tx: Tx, record: Record, texts: dict[str, str]) -> list[str]:
    """What the chat has been shown for this message since the last note, each thing once."""
    is_event = (await tx.profile(record.channel)).only_receives  # all that is said about an event goes elsewhere
    replies = await tx.owned_by(StoredReply, record.id)
    questions = await tx.get_many(Question, [*{reply.question for reply in replies if reply.question}])
    asked = {question.id: question.text for question in questions}
    shown: dict[tuple[str, ...], str] = {}
    for reply in replies:
        is_here = is_event or (not reply.outbox and reply.thread == record.thread)
        if is_here and reply.kind in ("reply", "question", "notice"):
            # The outbox has a text in the platform's markup and in parts, so the whole Markdown is better.
            whole = None if reply.file else asked.get(reply.question) or texts.get(reply.step)
            identity = (reply.step, reply.digest, str(reply.question), "" if whole else str(reply.part))
            shown.setdefault(identity, (whole or reply.summary) if reply.seq > record.noted else "")
    return [text[:MAX_HISTORY_CHARACTERS] for text in shown.values()]


def _update_calls(conversation: Conversation, record: Record, calls: list[ToolCall]) -> list[ToolCall]:
    """Give the calls that the history has their new states, and return the later ones."""
    places, latest = {call.number: place for place, call in enumerate(calls)}, -1
    for turn in conversation.turns:
        for number, known in enumerate(turn.calls if turn.record_id == record.id else ()):
            if (place := places.get(known.number)) is not None:
                latest = max(latest, place)
                turn.calls[number] = known if calls[place].state == known.state else calls[place]
    return calls[latest + 1 :]  # any earlier one that the history lacks has been cut from it


async def _turn_for(tx: Tx, conversation: Conversation, record: Record, told: Told) -> Turn:
    """The turn that new words join: the message's own if nobody has spoken since, or else a new one."""
    if not record.noted:
        turn = Turn(tx.now, told.said or await _as_written(tx, record), "", record.sender, record.id, told.pictures)
        if record.thread and (speakers := remarks.speakers(turn.said)):  # one may have been erased during the run
            left = {remarks.label(remark.sender) for remark in (await tx.need(Body, record.id)).message.earlier}
            turn.said = remarks.without(turn.said, speakers - left)
    elif answer := await _answer_since(tx, record):
        turn = Turn(tx.now, answer, "", record.sender, record.id)
    elif conversation.turns and conversation.turns[-1].record_id == record.id:
        return conversation.turns[-1]
    else:
        turn = Turn(tx.now, GOES_ON, "", record.sender, record.id)
    conversation.turns.append(turn)
    return turn


async def _as_written(tx: Tx, record: Record) -> str:
    """The message from the store, unless it was recalled, or middleware might have kept some of it from the agent."""
    if record.kind == "recalled" or (await tx.profile(record.channel)).has_middleware:
        return NOT_KEPT
    return as_prompt((await tx.need(Body, record.id)).whole())


async def _answer_since(tx: Tx, record: Record) -> str:
    """The sender's answer to this message's question since the last note, unless that also runs as a message."""
    for question in await tx.owned_by(Question, record.id) if record.waits else ():
        decision = question.decision
        if decision and question.own and question.audit_entry > record.noted:
            if decision.is_neither or decision.reason:
                return ""
            is_free_text = not question.approval and decision.text not in question.choices
            is_hidden = is_free_text and (await tx.profile(record.channel)).has_middleware
            return NOT_KEPT if is_hidden else decision.text[:EXCERPT]
    return ""
