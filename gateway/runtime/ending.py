"""The write that ends an entry into the agent."""

from msgspec.structs import replace

from ..ledger.inbox import conversations, requests, runs, session_queue, turns, usage, waiting
from ..ledger.journal import steps
from ..ledger.tx import Tx
from ..model.documents import LOOSE, Record, Step
from ..support.errors import AlreadyDone, Jammed, NotStarted
from .entry import Asks, Diverged, Entry, LeftPending, Raised, Returned, Sleeps
from .errors import describe, innermost
from .journal import Journal


async def end(tx: Tx, claimed: Record, entry: Entry, journal: Journal | None) -> Record:
    """Move the message to the state that the entry's ending calls for. `journal` is None if it has had no steps.

    An unknown action overrules the ending, and so does a cancellation.
    """
    record, ending = await runs.require_lease(tx, claimed), entry.ending
    if entry.action_error is not None:  # the action's log holds only its type
        record.note(tx.now, "raised", describe(entry.action_error))
    if isinstance(ending, LeftPending) and (record.open_actions or not record.stopping):
        runs.leave_pending(tx, record)
        return record
    if journal and (record.has_steps or isinstance(ending, Asks | Sleeps)):
        await journal.save_at_end(tx, record)
    is_put_off = isinstance(ending, Raised) and isinstance(ending.error, NotStarted) and not entry.calls
    ends_well = isinstance(ending, Returned) and not (record.stopping or entry.unknown)  # `_succeed` notes that
    if not (is_put_off or ends_well):
        await turns.note(tx, record, _told(record, entry)._replace(final=""))
    if (entry.unknown or record.open_actions) and await runs.stop_at_unknown(tx, record, entry.unknown):
        return record
    if record.stopping:
        await session_queue.finish(tx, record, "cancelled", record.stopping)
        return record
    match ending:
        case Returned():
            await _succeed(tx, record, entry, ending, journal)
        case Asks() | Sleeps() if journal:
            await _wait(tx, record, entry, ending, journal)
        case Diverged():
            await runs.diverge(tx, record, ending.reason)
        case Raised():
            await _fail(tx, record, ending.error)
    return record


async def _succeed(tx: Tx, record: Record, entry: Entry, ending: Returned, journal: Journal | None) -> None:
    if journal and (reason := await journal.why_it_may_not_end(tx, record)):
        return await runs.diverge(tx, record, reason)
    if journal:
        await _set_state(tx, record, journal)
    if record.remote or entry.calls or (entry.message and (entry.final or entry.texts)):
        await turns.note(tx, record, _told(record, entry), is_done=True)
    return await runs.succeed(tx, record, ending.reply, ending.target)


async def _wait(tx: Tx, record: Record, entry: Entry, ending: Asks | Sleeps, journal: Journal) -> None:
    asking = ending.asking if isinstance(ending, Asks) else None
    # A request may have ended, and now be asked anew.
    if asking and entry.request and not await requests.open_one(tx, record, entry.request, asking.timeout or 0):
        return await runs.fail(tx, record, "another message has the same request open")
    changes = await _set_state(tx, record, journal)
    # A sleep that a retry has not come to by now would, after this wait, be another sleep.
    spent = [step.id for step in journal.steps.values() if step.strand == LOOSE and step.kind == "sleep"]
    await steps.save(tx, record, [replace(step, is_pending=False, value="null") for step in changes], spent)
    step = ending.step
    if isinstance(ending, Sleeps):
        await steps.save(tx, record, [journal.as_latest(ending.step)])
        return await waiting.sleep(tx, record, ending.sleep, ending.step.id)
    await waiting.wait_to_ask(tx, record, ending.asking)
    # If it must wait for its turn to ask, an earlier asking keeps its step, so that its answer fits no other question.
    if step and record.state in ("waiting", "queued") and (record.question or not step.question):
        await steps.save(tx, record, [journal.as_latest(step, question=record.question)])
    return None


async def _fail(tx: Tx, record: Record, error: BaseException) -> None:
    if isinstance(error, NotStarted):
        await steps.forget_failures(tx, record, past_sleeps=False)
        return await runs.postpone(tx, record, describe(error), error.after)
    if isinstance(error, usage.OverBudget):
        return await usage.end_over_budget(tx, record, error)
    notice = "already_done" if isinstance(innermost(error), AlreadyDone) else "failed"
    if isinstance(error, Jammed) and (await tx.profile(record.channel)).commands.get("/new") == "new":
        notice = "jammed"
    return await runs.fail(tx, record, describe(error), notice)


async def _set_state(tx: Tx, record: Record, journal: Journal) -> list[Step]:
    if changes := journal.state_changes:
        await conversations.set_state(tx, record, {step.name: step.value for step in changes})
    return changes


def _told(record: Record, entry: Entry) -> turns.Told:
    """What the entry knows for the history. A call over HTTP has only what `record.remote` holds, and its own reply."""
    told = entry.told()
    if entry.message or not record.remote:
        return told
    final = "\n\n".join(entry.ending.reply) if isinstance(entry.ending, Returned) else ""
    return told._replace(said=record.remote.said, final=final)
