"""The write that ends an entry into the agent."""

from ..ledger.consent import replay
from ..ledger.inbox import conversations, runs, session_queue, waiting
from ..ledger.tx import Tx
from ..model.documents import Question, Record, Reply
from ..support.errors import Jammed, NotStarted
from .once import describe
from .outcome import RunOutcome


async def end(tx: Tx, claimed: Record, outcome: RunOutcome) -> Record:
    """Move the message to the state that the entry's outcome calls for. The first case that applies decides."""
    record = await runs.require_lease(tx, claimed)
    if outcome.action_error is not None:  # the action's log holds only its type
        record.note(tx.now, "raised", describe(outcome.action_error))
    if outcome.pending and (record.open_actions or not record.stopping):
        runs.leave_pending(tx, record)
    elif (outcome.unknown or record.open_actions) and await runs.stop_at_unknown(tx, record, outcome.unknown):
        pass
    elif record.stopping:
        await session_queue.finish(tx, record, "cancelled", record.stopping)
    elif outcome.diverged:
        await runs.diverge(tx, record, outcome.diverged)
    elif outcome.sleep:
        await waiting.sleep(tx, record, outcome.sleep)
    elif outcome.waits:
        await waiting.wait_to_ask(tx, record, outcome.asking)
    elif isinstance(outcome.error, NotStarted):
        await runs.postpone(tx, record, describe(outcome.error), outcome.error.after)
    elif outcome.error is not None:
        await runs.fail(tx, record, describe(outcome.error), jammed=isinstance(outcome.error, Jammed))
    elif record.waits and (reason := await _untaken_answer(tx, record, outcome)):
        await runs.diverge(tx, record, reason)
    else:
        turn = await _turn_over_http(tx, record, outcome) if record.remote else outcome.turn
        if turn or outcome.state:
            await conversations.remember(tx, record, turn, outcome.state, outcome.pictures)
        await runs.succeed(tx, record, outcome.reply, outcome.reply_target)
    return record


async def _turn_over_http(tx: Tx, record: Record, outcome: RunOutcome) -> tuple[str, str] | None:
    """Build the history's turn for an HTTP agent, whose replies may have come in several calls to any replica."""
    remote = record.remote
    if not (remote and remote.said) or (outcome.turn and not remote.steps):
        return outcome.turn
    earlier = await tx.owned_by(Reply, record.id) if remote.steps else []
    is_event = (await tx.profile(record.channel)).only_receives  # all that is said about an event goes elsewhere
    said = [reply.summary for reply in earlier if reply.kind == "reply" and (is_event or not reply.outbox)]
    texts = [*said, *outcome.reply]
    return (remote.said, "\n\n".join(texts)) if texts else None


async def _untaken_answer(tx: Tx, record: Record, outcome: RunOutcome) -> str:
    """Return a reason to stop if someone answered a question that this entry never reached."""
    over_http = [step.get("question") for step in record.remote.steps] if record.remote else []
    return replay.untaken_answer(await tx.owned_by(Question, record.id), {*outcome.met, *over_http})
