"""The work that the passing of time causes: leases end, questions expire, and old history is deleted."""

from itertools import takewhile
from typing import get_args

from ...model.documents import (
    PURGE,
    Action,
    Body,
    Claim,
    Conversation,
    Expiring,
    OpenCalls,
    Question,
    Record,
    Step,
    StoredFile,
    StoredReply,
    Strangers,
    run_lane,
    send_lane,
)
from ...model.states import IN_OUTBOX
from ...support.clock import TOLERANCE
from ...support.errors import Fenced
from .. import audit
from ..inbox import conversations, keys, open_calls, requests, runs, strangers, waiting
from ..outbox import files, pacing, sending
from ..tx import D, Tx

BATCH = 200
SHORTEST_PAUSE = 0.01  # between two looks that find nothing


async def _require_lease(tx: Tx, claimed: Record | StoredReply) -> Record | StoredReply:
    if isinstance(claimed, StoredReply):
        return await sending.require_lease(tx, claimed)
    if (record := await runs.require_lease(tx, claimed)).substate == "pending":
        raise Fenced("this run has been handed to its agent, so this process no longer owns it")
    return record


async def renew(tx: Tx, claimed: Record | StoredReply) -> None:
    item = await _require_lease(tx, claimed)
    item.due, item.substate = tx.now + tx.lease, ""
    tx.put(item)


async def give_up(tx: Tx, claimed: Record | StoredReply) -> None:
    """End a lease early, so that upkeep treats the run or the reply as crashed."""
    tx.put(without_lease(await _require_lease(tx, claimed)))


def without_lease(item: D) -> D:
    """Mark an item's lease as over. Use this when the process that had the lease is known to be gone."""
    if isinstance(item, Record | StoredReply) and item.state in ("running", "started") and item.substate != "pending":
        item.due, item.substate = 0, "overdue"
    return item


async def due_in(tx: Tx, lane: str) -> tuple[list[Record | StoredReply], float]:
    """A batch of what is due in `WATCH` or `TIMERS`. If that is nothing, also the seconds until something is."""
    due: list[Record | StoredReply] = [*await tx.due(Record, lane, BATCH), *await tx.due(StoredReply, lane, BATCH)]
    if due:
        return due, 0
    return [], max(SHORTEST_PAUSE, min(await tx.next_due(Record, lane), await tx.next_due(StoredReply, lane)))


async def handle_due(tx: Tx, seen: Record | StoredReply) -> Record | None:
    """Deal with one item from `due_in`, unless someone else has. Returns its record if a run was cut off."""
    item: Record | StoredReply | None = await tx.get(type(seen), seen.id)
    if item is None or item.lane != seen.lane or item.due is None or item.due > tx.now:
        return None
    if isinstance(item, Record) and item.state == "waiting":
        await waiting.check_deadline(tx, item)
    elif item.substate not in ("overdue", "pending"):
        _give_grace(tx, item)
    elif isinstance(item, StoredReply):
        await sending.postpone(tx, item, "the gateway died while sending", 0, doubtful=True)
    else:
        await (runs.time_out(tx, item) if item.substate == "pending" else runs.recover(tx, item, crashed=True))
        return item
    return None


def _give_grace(tx: Tx, item: Record | StoredReply) -> None:
    """Extend an expired lease once, so that a live process can renew it.

    After an outage of the store, all leases look expired.
    """
    item.due, item.substate = tx.now + tx.lease / 2, "overdue"
    tx.put(item)


async def follow_clock_back(tx: Tx) -> bool:
    """Make queued items due if they wait only because the clock has been set back.

    Returns True if there may be more.
    """
    queued: list[Record | StoredReply] = []
    for channel in tx.rules.accounts:
        queued += await tx.not_due(Record, run_lane(channel), BATCH)
        queued += await tx.not_due(StoredReply, send_lane(channel), BATCH)
    stalled = [item for item in queued if item.substate != "held" and _is_stalled(tx, item)]
    for item in stalled:
        item.due = tx.now
        tx.put(item)
    return bool(stalled)


def _is_stalled(tx: Tx, item: Record | StoredReply) -> bool:
    """Whether the item's last step is dated in the future, or it is due later than any real delay could explain."""
    assert item.due
    longest = max(60, tx.rules.accounts[item.channel].merge_max)
    if isinstance(item, StoredReply) and (item.attempts or item.address):
        longest = pacing.MAX_DELAY
    elif isinstance(item, Record) and item.unreachable_since:
        longest = runs.LONGEST_WAIT
    return item.changed_at > tx.now + TOLERANCE or item.due > tx.now + longest + TOLERANCE


async def shorten_lease(tx: Tx, claimed: Record | StoredReply) -> None:
    """Shorten a lease that was granted before the clock was set back, and so would last too long."""
    item = await _require_lease(tx, claimed)
    if item.due and item.due > tx.now + tx.lease + TOLERANCE:
        _give_grace(tx, item)


async def purge(tx: Tx) -> bool:
    """Delete a small batch of what has run out. True if there may be more."""
    more, records = await files.purge(tx), await tx.due(Record, PURGE, BATCH)
    surely_old = [*takewhile(lambda record: not keys.may_be_live(tx, record), records)]
    await _purge_records(tx, surely_old)
    more |= len(surely_old) == BATCH
    if len(surely_old) < len(records) or tx.clock.may_be_ahead(tx.rules.history):
        return more
    more |= await audit.purge(tx, BATCH)
    kinds: list[type[Action | Expiring]] = [Action, *(kind for kind in get_args(Expiring) if kind is not StoredFile)]
    for kind in kinds:
        spent = await tx.due(kind, PURGE, BATCH)
        more |= len(spent) == BATCH
        for item in spent:
            if isinstance(item, Conversation):
                conversations.expire(tx, item)
            elif isinstance(item, Strangers):
                strangers.expire(tx, item)
            elif isinstance(item, OpenCalls):
                await open_calls.expire(tx, item)
            elif isinstance(item, Claim):
                await requests.expire(tx, item)
            else:
                tx.delete(item)
    return more


async def _purge_records(tx: Tx, records: list[Record]) -> None:
    """Delete old records with everything that they own. All of it is read in one go, since acks wait meanwhile."""
    ids = [record.id for record in records]
    effects: list[Action | StoredReply] = [*await tx.owned_by(StoredReply, *ids), *await tx.owned_by(Action, *ids)]
    needed = {effect.record_id for effect in effects if effect.needs_person or effect.state in IN_OUTBOX}
    effects = [effect for effect in effects if isinstance(effect, StoredReply) or effect.scope == "message"]
    spent = set()
    for record in records:
        expiry = await keys.expiry(tx, record)
        if expiry > tx.now or record.id in needed:
            record.due = expiry if expiry > tx.now else tx.now + min(tx.rules.history, 3600)
            tx.put(record)
        else:
            spent.add(record.id)
            tx.delete(record)
    effects = [effect for effect in effects if effect.record_id in spent]
    bodies = await tx.get_many(Body, [*spent])
    attached = {file for body in bodies if body.inbound for file in body.inbound.stored_files}
    for file in attached | {effect.file for effect in effects if isinstance(effect, StoredReply) and effect.file}:
        await files.release(tx, file)
    steps = await tx.owned_by(Step, *(record.id for record in records if record.has_steps and record.id in spent))
    for item in (*effects, *await tx.owned_by(Question, *spent), *steps, *bodies):
        tx.delete(item)
