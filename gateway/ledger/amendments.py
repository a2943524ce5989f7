"""A recall or an edit of another message. It can overtake that message, and undoes nothing that has run."""

from msgspec.structs import replace

from ..model.documents import Body, Event, Question, Record
from ..model.message import Message
from ..support.ids import join
from . import cancellation, session_queue
from .cancellation import RECALLED
from .tx import Tx


async def apply(tx: Tx, record: Record, change: Message) -> str:
    """`record` is the change's own. Returns what became of it."""
    record.owner = f"{record.session}|{join(change.amends)}"
    target = await tx.newest(record.owner)
    if target is None:
        target = await _keep_for_original(tx, record, change)
    if change.sender and target.sender not in ("", change.sender):
        return f"{record.owner} is someone else's"
    target.timeline.append(Event(tx.now, "recalled" if change.recalls else "edited", f"by {record.key}"))
    await (_recall(tx, target) if change.recalls else _edit(tx, target, change))
    tx.put(target)
    if target.state == "done" and target.owner:
        await _take_back_answer(tx, target)
    return f"{'recalls' if change.recalls else 'edits'} {record.owner}"


async def _keep_for_original(tx: Tx, record: Record, change: Message) -> Record:
    """Under the original's key, so that its admission finds this without another look-up."""
    reason = "only a recall or an edit of it has arrived"
    timeline = [Event(tx.now, "ignored", reason)]
    waiting = replace(record, id=await tx.next_id(), key=record.owner, owner="", state="ignored", timeline=timeline)
    waiting.reason, waiting.placeholder = reason, True
    tx.put(Body(waiting.id, change))
    session_queue.store_finished(tx, waiting)
    return waiting


async def _recall(tx: Tx, target: Record) -> None:
    target.recalled = True
    if target.state in ("queued", "waiting"):
        await cancellation.cancel(tx, target, RECALLED)


async def _edit(tx: Tx, target: Record, change: Message) -> None:
    """Edits can arrive in any order."""
    edited_at = change.sent_at or tx.now
    never_started = not target.attempts or (target.unreachable_since and not await tx.steps_of(Question, target.id))
    if (target.placeholder or (target.state == "queued" and never_started)) and edited_at >= target.edited_at:
        body = await tx.need(Body, target.id)
        tx.put(replace(body, message=_edited(body.message, change)))
        target.edited_at = edited_at


def _edited(message: Message, change: Message) -> Message:
    as_before = any(not attachment.ref for attachment in change.attachments)
    return replace(message, text=change.text, attachments=(message if as_before else change).attachments)


async def _take_back_answer(tx: Tx, answer: Record) -> None:
    """If its handler has not been entered since, the question is asked again."""
    asker = await tx.newest(answer.owner)
    if asker and asker.state == "queued" and asker.reason == f"answered by {answer.key}":
        question = (await tx.steps_of(Question, asker.id))[-1]
        question.standing = "void"
        question.timeline.append(Event(tx.now, "void", "its answer was recalled or edited"))
        tx.put(question)


async def catch_up(tx: Tx, placeholder: Record, record: Record, message: Message) -> Message:
    """The original has come. Returns it as it now reads."""
    body = await tx.need(Body, placeholder.id)
    tx.delete(body)
    tx.delete(placeholder)
    if placeholder.sender not in ("", message.sender):
        return message
    record.timeline[:0], record.edited_at = placeholder.timeline[1:], placeholder.edited_at
    if placeholder.recalled:
        record.state, record.reason, record.recalled = "cancelled", RECALLED, True
    return _edited(message, body.message) if placeholder.edited_at else message
