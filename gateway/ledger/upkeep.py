"""What time does: leases end, questions expire, history is deleted."""

from ..store.model import IN_OUTBOX, PURGE, WATCH, Action, Note, Record
from ..store.tx import Tx
from . import outbox, questions, runs

BATCH = 200


async def _held(tx: Tx, claimed: Record | Action) -> Record | Action:
    return await runs.held(tx, claimed) if isinstance(claimed, Record) else await outbox.held(tx, claimed)


async def renew(tx: Tx, claimed: Record | Action) -> None:
    item = await _held(tx, claimed)
    item.due, item.overdue = tx.now + tx.lease, False
    tx.put(item)


async def give_up(tx: Tx, claimed: Record | Action) -> None:
    """End a lease, so that the crash table applies."""
    item = await _held(tx, claimed)
    item.due, item.overdue = tx.now, True
    tx.put(item)


async def watch(tx: Tx) -> tuple[list[Record], float]:
    """Deal with one overdue record and reply. Returns the record if it changed, and the seconds until more."""
    changed = []
    for record in await tx.due(Record, WATCH, 1):
        if record.state == "waiting":
            await questions.expire(tx, record)
        elif record.overdue:
            await runs.recover(tx, record, crashed=True)
        else:
            _give_grace(tx, record)
            continue
        changed.append(record)
    for reply in await tx.due(Action, WATCH, 1):
        if reply.overdue:
            await outbox.postpone(tx, reply, "the gateway died while sending", 0, doubtful=True)
        else:
            _give_grace(tx, reply)
    return changed, min(await tx.next_due(Record, WATCH), await tx.next_due(Action, WATCH))


def _give_grace(tx: Tx, item: Record | Action) -> None:
    """After an outage of the store every lease looks dead. A holder that lives renews it within this time."""
    item.due, item.overdue = tx.now + tx.lease / 2, True
    tx.put(item)


async def purge(tx: Tx) -> bool:
    """Delete a small batch of what has run out. True if there may be more."""
    records = await tx.due(Record, PURGE, BATCH)
    for record in records:
        own = [action for action in await tx.actions_of(record.id) if action.scope == "message"]
        if any(action.needs_person or action.state in IN_OUTBOX for action in own):
            record.due = tx.now + min(tx.rules.history, 3600)
            tx.put(record)
            continue
        for action in own:
            tx.delete(action)
        tx.delete(record)
    notes, removed = await tx.due(Note, PURGE, BATCH), await tx.due(Action, PURGE, BATCH)
    for note in notes:
        tx.delete(note)
    for action in removed:
        tx.delete(action)
    return BATCH in (len(records), len(notes), len(removed))
