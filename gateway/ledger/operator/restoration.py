"""Sets a restored store's unfinished work aside for a person, since the store cannot know what became of that work."""

import secrets

from ...model.documents import Action, AuditEntry, Operator, Record, StoredReply, StoreOrigin
from ...model.states import GONE_BACK_IN_TIME, IN_OUTBOX, UNFINISHED
from .. import audit
from ..consent import questions
from ..inbox import session_queue, turns
from ..outbox import replies
from ..tx import Tx, origin_of


async def give_identity(tx: Tx, identity: str = "") -> StoreOrigin:
    """Give the store an identity unless it has one, and return its `StoreOrigin`."""
    if not (origin := await origin_of(tx)).identity:
        origin.identity = identity or secrets.token_hex(16)
        tx.put(origin)
    return origin


async def begin(tx: Tx, known: StoreOrigin, lost_since: float, who: Operator, at: float, is_copy: bool) -> None:
    """Halt the store, unless another process has dealt with it since `known` was read.

    `at` is when `who` restored it, or 0. It gives the audit entry its id, so a start that is cut short adds no second.
    """
    if (await origin_of(tx)).restored_at <= known.restored_at:
        now = max(tx.now, known.restored_at + 0.001)
        identity = secrets.token_hex(16)
        tx.put(StoreOrigin(identity=identity, restored_at=now, lost_since=lost_since, is_copy=is_copy, is_halted=True))
        id, at = int(at * 1e6) or await tx.next_id(), at or tx.now
        if not await tx.get(AuditEntry, id):
            old, new = ({"as_of": audit.timestamp(time) if time else None} for time in (at, lost_since))
            tx.put(audit.change_entry(id, at, "restore", who, old, new))


async def interrupt_messages(tx: Tx, ids: list[int]) -> None:
    """Interrupt unfinished messages. Their senders are not told, since they may already have had their replies."""
    for id in ids:
        record = await tx.need(Record, id)
        if record.state not in UNFINISHED:
            continue
        if record.question:
            await questions.close(tx, record, "withdrawn", GONE_BACK_IN_TIME)
        await questions.void_all(tx, record, GONE_BACK_IN_TIME)  # a retry asks for consent afresh
        for action in await tx.get_many(Action, record.open_actions):
            await audit.enter(tx, action, "unknown", GONE_BACK_IN_TIME)
            if not action.idempotent:
                action.blocked.append(record.id)
                record.blocked_on.append(action.id)
            tx.put(action)
        record.open_actions = []
        if record.request:
            await turns.note_restore(tx, record)
        await session_queue.finish(tx, record, "interrupted", GONE_BACK_IN_TIME)


async def mark_replies_unknown(tx: Tx, ids: list[str]) -> None:
    for id in ids:
        if (reply := await tx.need(StoredReply, id)).state in IN_OUTBOX:
            await replies.close(tx, reply, "unknown", GONE_BACK_IN_TIME)


async def finish(tx: Tx) -> StoreOrigin | None:
    """Let the store serve again. Returns None if another process has done so."""
    if not (origin := await origin_of(tx)).is_halted:
        return None
    origin.is_halted, origin.restored_at = False, max(tx.now, origin.restored_at + 0.001)
    tx.put(origin)
    return origin


async def ended_before_restore(tx: Tx, record: Record) -> bool:
    """Whether the message ran and ended before the latest restore, so that its answers may have been used since."""
    return bool(record.attempts) and record.changed_at <= (await origin_of(tx)).restored_at


async def stopped_before_restore(tx: Tx, record: Record) -> bool:
    """Whether the message ended early by or before the latest restore, so may have got further than the store knows."""
    return record.stopped_by((await origin_of(tx)).restored_at)
