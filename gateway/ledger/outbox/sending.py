"""One attempt to send a reply. The intent is stored before the platform is called, and the outcome afterwards."""

from ...model.documents import BackOff, StoredReply
from ...model.states import EffectState
from ...support.errors import Fenced, Retry
from ..tx import Tx
from . import edits, gate, pacing, replies, waits, window

RETRY_FOR = 24 * 3600


async def claim(tx: Tx, lane: str, limit: int) -> tuple[list[tuple[StoredReply, StoredReply | None]], float]:
    """Mark the due replies as started.

    Returns each with the reply that it edits, and the seconds until the next is due.
    """
    claimed = []
    for reply in await tx.due(StoredReply, lane, limit):
        reply.back_off = None
        if not await gate.may_leave(tx, reply):
            continue
        reply.enter("started", tx.now, reply.reason if reply.doubt_since else "")
        if reply.needs_handle:  # preparing shows nothing in the chat, so a crash leaves no doubt
            reply.timeline[-1].what = "preparing"
        reply.attempts += 1
        reply.due = tx.now + tx.lease
        tx.put(reply)
        claimed.append((reply, await tx.need(StoredReply, reply.edits) if reply.edits else None))
    return claimed, await tx.next_due(StoredReply, lane)


async def require_lease(tx: Tx, claimed: StoredReply) -> StoredReply:
    """Return the current reply, or raise `Fenced` if this attempt has ended or been taken over."""
    return _still_leased(await tx.get(StoredReply, claimed.id), claimed)


def _still_leased(reply: StoredReply | None, claimed: StoredReply) -> StoredReply:
    if reply is None or reply.state != "started" or reply.attempts != claimed.attempts:
        raise Fenced("this attempt at the reply has ended or been taken over")
    return reply


async def take_handle(tx: Tx, claimed: StoredReply, handle: str) -> None:
    """Store the handle of the reply's uploaded file or new card. This write is the intent to send the reply."""
    reply = await require_lease(tx, claimed)
    reply.handle, reply.changed_at = handle, tx.now
    reply.note(tx.now, "started")
    tx.put(reply)


async def record_outcome(
    tx: Tx, claimed: StoredReply, state: EffectState, reason: str = "", platform_id: str = "", pause: float = 0
) -> StoredReply:
    """Store the platform's response to an attempt, unless a receipt has already given the outcome."""
    if (reply := await tx.get(StoredReply, claimed.id)) and reply.receipt and reply.attempts == claimed.attempts:
        return reply  # a receipt overtook the platform's response
    reply = _still_leased(reply, claimed)
    reply.platform_id = platform_id
    await replies.close(tx, reply, "unknown" if state == "failed" and reply.doubt_since else state, reason, pause)
    return reply


async def postpone(
    tx: Tx, claimed: StoredReply, reason: str, delay: float, doubtful: bool, refusal: Retry | None = None
) -> None:
    """Queue a started reply again, at the head of its outbox. With `doubtful`, the attempt may have arrived.

    After a `refusal`, the delay is a back-off, which `waits.hurry` may cut short.
    """
    reply = await require_lease(tx, claimed)
    if doubtful and not (reply.doubt_since or reply.needs_handle or reply.edits):  # uploads and edits can be repeated
        reply.doubt_since, reply.doubtful_attempt = reply.changed_at, reply.attempts
    reply.enter("queued", tx.now, reason)
    reply.due = tx.now + min(delay, pacing.MAX_DELAY)
    if refusal:
        earliest = tx.now + max(refusal.after, 0 if refusal.needs_mending else waits.LEAST_WAIT)
        reply.back_off = BackOff(earliest, refusal.needs_mending)
    tx.put(reply)


async def await_window(tx: Tx, claimed: StoredReply, reason: str) -> None:
    """Queue the reply again, because the platform has answered that its window is closed."""
    await window.take_refusal(tx, await require_lease(tx, claimed), reason)


async def fall_back(tx: Tx, claimed: StoredReply, reason: str) -> None:
    """Queue the reply again as an ordinary message, because its buttons were refused or its preview could not be
    edited.
    """
    await postpone(tx, claimed, f"{reason}; the reply is sent as an ordinary message instead", 0, doubtful=False)
    reply = await tx.need(StoredReply, claimed.id)
    if reply.edits:
        await edits.give_up_preview(tx, reply)
    reply.choices = []
    tx.put(reply)
