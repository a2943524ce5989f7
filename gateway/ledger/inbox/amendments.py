"""Applies a recall or an edit to an earlier message.

A recall works like `/stop` for that message. A recall or an edit may arrive before the message that it changes.
"""

from msgspec.structs import replace

from ...model.documents import Body, Edit, Question, Record
from ...model.message import Message
from ...support.ids import join
from .. import last_word
from ..outbox import replies
from ..tx import Tx
from . import cancellation, session_queue

RECALLED = "the message was recalled"


async def target_of(tx: Tx, change: Message) -> Record | None:
    """The message that is recalled or edited. It may have come under another of its sender's ids.

    A stale copy gives way to the copy before it, since that is the one that an operator can retry.
    """
    for session in change.spellings_of_session:
        target = None
        for copy in await tx.find(Record, "key", f"{session}|{join(change.amends)}", newest=True):
            if target is None or (target.state == "stale" and not copy.forgotten_at):
                target = copy
        if target:
            return target
    return None


def is_yet_to_start(record: Record) -> bool:
    """Whether no agent has had the message, and one still may: in its turn, or after a retry."""
    never_started = not record.attempts or (record.unreachable_since and not (record.waits or record.has_steps))
    return bool(never_started) and record.state not in ("running", "done", "cancelled")


async def apply(tx: Tx, record: Record, change: Message) -> str:
    """Apply a recall or an edit, whose own record is `record`. Returns a line for that record's timeline."""
    target = await target_of(tx, change) or await _add_placeholder(tx, record, change)
    record.owner = target.key
    if change.sender and target.sender not in ("", *change.spellings_of_sender):
        return f"{record.owner} is someone else's"
    target.note(tx.now, "recalled" if change.recalls else "edited", f"by {record.key}")
    tx.put(target)
    if target.kind == "colleague":  # nobody reads the change, and the customer's erasure would not find it
        tx.put(Body(record.id, replace(change, text="", quoted="", attachments=[], raw={})))
        if target.owner:
            await replies.notify(tx, target, "desk_unchanged", "unchanged")
    if target.kind in ("message", "placeholder"):
        await (_recall if change.recalls else _edit)(tx, target, change)
    return f"{'recalls' if change.recalls else 'edits'} {record.owner}"


async def _recall(tx: Tx, target: Record, change: Message) -> None:
    if target.kind == "placeholder":
        return tx.put(replace(await tx.need(Body, target.id), inbound=change))
    burst = await tx.newest(target.owner) if target.owner and not target.answered else None
    # The first message of a burst carries the recalled text, so nobody may run that again either.
    for record in [target, burst] if burst and burst.state != "done" and burst.kind == "message" else [target]:
        record.kind = "recalled"
        tx.put(record)
    reason = f"{target.key}, which was merged into this message, was recalled" if burst else RECALLED
    return await _stop(tx, target, [burst or target], reason)


async def _edit(tx: Tx, target: Record, change: Message) -> None:
    """Replace the text of a message that has not started. Edits can arrive in any order, and the latest one wins."""
    is_a_change = await differs(tx, target, change)
    edit = Edit(change.sent_at or tx.now, change.key)
    if target.edit is None or edit.at >= target.edit.at:
        target.edit = edit
        tx.put(target)
        if is_yet_to_start(target):  # as a placeholder is
            body = await tx.need(Body, target.id)
            tx.put(replace(body, inbound=_edited(body.message, change)))
        elif not target.answered and (is_a_change or await _brings_new_file(tx, target, change)):
            await _tell_of_late_edit(tx, target)  # an edited answer stops its run instead, and `_stop` says so
    if is_a_change:
        await last_word.note_talk(tx, change)
        await _stop(tx, target, [], RECALLED)


async def differs(tx: Tx, stored: Record, message: Message) -> bool:
    """Whether a message's text differs from that of a stored message or placeholder.

    Platforms also report edits that change nothing, as when someone reacts to a message.
    """
    return (await tx.need(Body, stored.id)).message.text != message.text


async def _brings_new_file(tx: Tx, stored: Record, edit: Message) -> bool:
    """Whether an edit has a file that the stored message lacks. A platform may renew an unchanged file's `ref`."""
    known = {(file.kind, file.name, file.mime_type) for file in (await tx.need(Body, stored.id)).message.attachments}
    own = [file for file in edit.attachments if file.ref and not file.is_quoted]
    return any((file.kind, file.name, file.mime_type) not in known for file in own)


async def _tell_of_late_edit(tx: Tx, target: Record) -> None:
    """Tell the sender, once, that the run, or any retry of it, goes on with the text from before their edit."""
    run = await tx.newest(target.owner) if target.owner else target  # a merged message runs as part of another
    if run and run.state not in ("done", "cancelled") and not run.stopping:
        await replies.notify(tx, target, "edit_too_late", "edit_too_late")


def _edited(message: Message, change: Message) -> Message:
    as_before = any(not attachment.ref for attachment in change.attachments)
    return replace(message, text=change.text, attachments=(message if as_before else change).attachments)


async def _stop(tx: Tx, target: Record, runs: list[Record], reason: str) -> None:
    """Stop these runs, and any run that has gone on with the target as its answer."""
    await cancellation.cancel_all(tx, runs, reason)
    started = [record for record in runs if record.attempts]  # of one that never ran, there is nothing to tell
    if question := await tx.get(Question, target.answered) if target.answered else None:
        for asker in await cancellation.take_back(
            tx, question, "the answer to this message's question was recalled or edited", recalled=True
        ):
            started.append(asker)
            if not (question.own or (await tx.profile(asker.channel)).only_receives):
                await cancellation.tell_of_stop(tx, asker, [asker])
    await cancellation.tell_of_stop(tx, target, started)


async def _add_placeholder(tx: Tx, record: Record, change: Message) -> Record:
    """Store a placeholder for a message whose recall or edit has arrived first.

    It has the original's key, so the original's admission finds it without an extra read.
    """
    key = f"{change.session}|{join(change.amends)}"
    placeholder = replace(record, id=await tx.next_id(), key=key, kind="placeholder", timeline=[])
    placeholder.enter("ignored", tx.now, "a recall or an edit has arrived, but the original message has not")
    tx.put(Body(placeholder.id, change))
    session_queue.store_finished(tx, placeholder)
    return placeholder


async def was_recalled(tx: Tx, placeholder: Record) -> bool:
    return bool((await tx.need(Body, placeholder.id)).message.recalls)


async def catch_up(tx: Tx, placeholder: Record, record: Record, message: Message) -> Message:
    """Apply an earlier recall or edit to the original, which has now arrived. Returns the message as it now reads."""
    change = (await tx.need(Body, placeholder.id)).message
    record.timeline[:0], record.edit = placeholder.timeline[1:], placeholder.edit
    record.kind = "recalled" if change.recalls else "message"
    return message if change.recalls else _edited(message, change)


async def drop_placeholder(tx: Tx, placeholder: Record) -> None:
    tx.delete(await tx.need(Body, placeholder.id))
    tx.delete(placeholder)
