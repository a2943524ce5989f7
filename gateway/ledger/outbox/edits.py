"""Changes messages that are in the chat: a preview gets its final text, and buttons give way to the decision."""

from ...model.address import Address
from ...model.documents import Record, StoredReply
from ...model.states import IN_OUTBOX
from ..tx import Tx
from . import replies
from .replies import Content, Target

PAUSE = 0.3  # also lets the platform have its answer to a tap first


async def open_preview(tx: Tx, record: Record) -> str:
    """Return the id of the reply that shows the run's preview, posting it if need be.

    The preview's text is not stored.
    """
    if not record.preview:
        (record.preview,) = await replies.post(tx, record, Content("preview", "", [""]), showing=await tx.next_id())
        tx.put(record)
    return record.preview


async def replace_preview(tx: Tx, record: Record, parts: list[str]) -> None:
    """Have the first of some replies, just posted, take the place of the run's preview.

    One with mentions does not, since an edit may notify nobody.
    """
    first = await tx.need(StoredReply, parts[0]) if record.preview and parts else None
    if first is None or first.state != "queued" or first.attempts or not first.text or first.mentions:
        return await close_preview(tx, record)
    await replies.withdraw(tx, record.preview, "the reply was ready before the preview was sent")
    first = await tx.need(StoredReply, first.id)  # read again, since it may have just become due
    first.edits, record.preview = record.preview, ""
    tx.put(first)
    return tx.put(record)


async def close_preview(tx: Tx, record: Record) -> None:
    """Withdraw the run's preview, because no reply will replace it."""
    if record.preview:
        preview, record.preview = record.preview, ""
        tx.put(record)
        await replies.withdraw(tx, preview, "the preview is no longer needed, since the run has ended")
        await _blank(tx, await tx.need(StoredReply, preview))


async def give_up_preview(tx: Tx, reply: StoredReply) -> None:
    """Blank the preview that a reply was to replace, because the reply will be sent as a message of its own."""
    preview, reply.edits = await tx.need(StoredReply, reply.edits), ""
    await _blank(tx, preview)


async def _blank(tx: Tx, preview: StoredReply) -> None:
    record = await tx.get(Record, preview.record_id)
    parts = (await tx.profile(preview.channel)).notice("withdrawn", record.language if record else None)
    await post_edit(tx, preview, parts[0] if parts else "-")


async def post_edit(tx: Tx, shown: StoredReply, text: str, hint: str = "", by: str = "") -> None:
    """Queue a change to a message that is in the chat. The edit has a queue of its own, so it delays no reply."""
    if shown.state == "failed":
        return
    target = Target(shown.channel, Address(shown.channel, "edit", shown.id).session, shown.route, to=by)
    content = Content("edit", shown.id, [text], target=target, hint=hint)
    (id,) = await replies.post(tx, await tx.need(Record, shown.record_id), content)
    edit = await tx.need(StoredReply, id)
    if not edit.edits:
        edit.edits, edit.due = shown.id, tx.now + PAUSE
        tx.put(edit)


async def is_ready(tx: Tx, reply: StoredReply) -> bool:
    """Whether a reply that edits another message can be sent now. If not, this delays or drops the reply."""
    shown = await tx.need(StoredReply, reply.edits)
    if reply.kind != "edit":
        if shown.state != "done":  # text put into a card that nobody sees would be lost
            await give_up_preview(tx, reply)
        return True
    if shown.state in IN_OUTBOX:
        reply.due = tx.now + min(60, max(PAUSE, (tx.now - reply.queued_at) / 4))
        tx.put(reply)
    elif shown.state == "failed" or not (
        shown.handle if shown.kind == "preview" else shown.choices and shown.platform_id
    ):
        await replies.close(
            tx, reply, "failed", "the chat message to be edited was not delivered, or the platform gave no id for it"
        )
    else:
        return True
    return False
