"""How a message enters and leaves its session's queue."""

from ...model.documents import Record
from ...model.states import IN_QUEUE, UNFINISHED, State
from ..journal import steps
from ..outbox import edits
from ..tx import Tx
from . import ask_queue, call_outcomes, handovers, keys, turns


def enter(tx: Tx, record: Record, state: State, reason: str = "") -> None:
    """Change a record's state, and keep the count of the backlog in step."""
    tx.backlog_change += (state in UNFINISHED) - (record.state in UNFINISHED)
    record.enter(state, tx.now, reason)


def store_finished(tx: Tx, record: Record) -> None:
    """Store a finished record.

    It is kept while it needs a person, and otherwise until its history and its key expire.
    """
    record.due = None if record.needs_person else max(record.expires, tx.now + tx.rules.history)
    tx.put(record)


async def requeue(tx: Tx, record: Record, reason: str) -> None:
    """Put a record back into its session's queue, at the place that its arrival gave it."""
    in_queue = await tx.queue_length(record.session)
    enter(tx, record, "queued", reason)
    record.due = None if in_queue else tx.now
    tx.put(record)


def run_again(tx: Tx, record: Record, reason: str = "", delay: float = 0) -> None:
    """Queue a running record again. It stays at the head of its session's queue."""
    enter(tx, record, "queued", reason)
    record.due = tx.now + delay
    tx.put(record)


async def finish(tx: Tx, record: Record, state: State, reason: str = "") -> None:
    """Put a record into a final state, restart its key's TTL, and let the session's next message run.

    One that was being stopped is cancelled however its run has ended, so that no retry can carry it on.
    """
    if record.stopping:
        state, reason, record.blocked_on = "cancelled", record.stopping, []
    was_at_head = record.state in IN_QUEUE and record.due is not None
    if record.preview:
        await edits.close_preview(tx, record)
    if record.ask_queue:
        await let_others_ask(tx, record)
    if record.has_steps and state in ("done", "cancelled"):
        await steps.delete_all(tx, record)
    enter(tx, record, state, reason)
    if record.desk_work:
        await handovers.abandon(tx, record)
    elif state != "done":
        await turns.note_early_end(tx, record)
    record.request = None if state in ("done", "cancelled") else record.request
    keys.reserve(tx, record, (profile := await tx.profile(record.channel)).ttl)
    if profile.serves_tools:
        await call_outcomes.end(tx, record)
    store_finished(tx, record)
    if was_at_head:
        await make_next_due(tx, record.session)


async def let_others_ask(tx: Tx, record: Record) -> None:
    """Give up the record's place in its sender's `AskQueue`, and queue the next record that waits to ask."""
    if record.ask_queue and (next_to_ask := await ask_queue.leave(tx, record)):
        await requeue(tx, await tx.need(Record, next_to_ask), "the sender's earlier question has closed")


async def make_next_due(tx: Tx, session: str) -> None:
    # The next message is due now, which puts it behind every session that was ready earlier. So no session starves.
    for record in await tx.find(Record, "queue", session, 1):
        record.due = tx.now
        tx.put(record)
