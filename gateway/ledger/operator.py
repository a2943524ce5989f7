"""What an operator can do. Each leaves a step that says who did it."""

from ..model.documents import IN_OUTBOX, TROUBLED, UNFINISHED, Action, Record, Step
from ..support.errors import Refused
from . import outbox, session_queue
from .tx import D, Tx


async def _find(tx: Tx, kind: type[D], id: int | str) -> D:
    item = await tx.get(kind, id)
    if item is None:
        raise Refused(f"there is no {kind.__name__.lower()} {id}")
    return item


async def _successor(tx: Tx, record: Record) -> Record | None:
    """The record that has run the same message since this one's key expired or was forgotten."""
    newest = await tx.newest(record.key)
    return newest if newest and newest.id != record.id and newest.state != "stale" else None


async def retry(tx: Tx, id: int, who: str) -> Record:
    record = await _find(tx, Record, id)
    if record.state not in (*TROUBLED, "ignored"):
        hint = f"; it belongs to the run of {record.owner}" if record.owner and not record.attempts else ""
        raise Refused(
            f"it is {record.state}, and only a failed, interrupted, stale or ignored message is retried{hint}"
        )
    if newest := await _successor(tx, record):
        raise Refused(f"its key was admitted again as record {newest.id}, so it would run twice; dismiss it instead")
    record.crashes, record.unreachable_since, record.blocked_on = 0, None, []
    await session_queue.requeue(tx, record, f"retried by {who}")
    return record


async def dismiss(tx: Tx, id: int, who: str) -> Record:
    """The message, its replies and its own actions need nobody any more."""
    record = await _find(tx, Record, id)
    own = [action for action in await tx.actions_of(id) if action.needs_person and action.scope == "message"]
    if not (record.needs_person or own):
        raise Refused(f"it is {record.state} and needs nobody")
    for action in own:
        await dismiss_action(tx, action.id, who)
    record.steps.append(Step(tx.now, "dismissed", f"by {who}"))
    if record.needs_person:
        record.dismissed = True
        session_queue.store_finished(tx, record)
    else:
        tx.put(record)
    return record


async def forget(tx: Tx, id: int, who: str) -> Record:
    record = await _find(tx, Record, id)
    if record.state in UNFINISHED:
        raise Refused(f"it is {record.state}; a key cannot be forgotten until its message is finished")
    record.expires = tx.now
    record.steps.append(Step(tx.now, "forgotten", f"by {who}"))
    session_queue.store_finished(tx, record)
    return record


async def dismiss_action(tx: Tx, id: str, who: str) -> Action:
    action = await _find(tx, Action, id)
    if not action.needs_person:
        raise Refused(f"it is {action.state} and needs nobody")
    action.dismissed, action.due = True, None
    action.steps.append(Step(tx.now, "dismissed", f"by {who}"))
    tx.put(action)
    return action


async def resolve(tx: Tx, id: str, who: str, done: bool, result: str = "null") -> Action:
    """Say whether an action happened. A reply that did not is sent again; runs that stopped at it carry on."""
    action = await _find(tx, Action, id)
    reason = f"resolved by {who}"
    if action.kind == "reply" and action.state in ("unknown", "failed"):
        if done:
            await outbox.close(tx, action, "done", reason)
        elif await outbox.question_is_closed(tx, action):
            raise Refused("this question is closed, and its answer would go to another; dismiss it instead")
        else:
            action.replaces += [action.platform_id] if action.platform_id else []
            await outbox.enqueue(tx, action, reason)
        return action
    lacks_result = done and action.state == "done" and action.result is None
    if action.state != "unknown" and not lacks_result:
        raise Refused(f"it is {action.state}; only an unknown action or an undelivered reply can be resolved")
    blocked, action.blocked, action.result = action.blocked, [], result
    action.enter("done" if done else "failed", tx.now, reason)
    tx.put(action)
    for record_id in sorted(blocked):
        record = await tx.get(Record, record_id)
        if record is None or id not in record.blocked_on:
            continue
        record.blocked_on.remove(id)
        if record.needs_person and not record.blocked_on and not await _successor(tx, record):
            await session_queue.requeue(tx, record, f"{action.name} was {reason}")
        else:
            tx.put(record)
    return action


async def remove(tx: Tx, id: str, who: str) -> Action:
    """Free a business key, so that its action can happen again. Its steps stay for the length of the history."""
    action = await _find(tx, Action, id)
    if action.scope == "message":
        raise Refused("only an action of session or global scope has a business key; this one goes with its message")
    if action.state in (*IN_OUTBOX, "removed") or action.blocked or action.needs_person:
        raise Refused(f"it is {action.state}" + ("; resolve it first" if action.state == "unknown" else ""))
    action.enter("removed", tx.now, f"by {who}")
    action.result, action.due = "null", tx.now + tx.rules.history
    tx.put(action)
    return action
