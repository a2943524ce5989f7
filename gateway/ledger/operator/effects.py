"""What an operator can do to an action or a reply. Its timeline and the audit trail say who did it."""

from ...model.documents import Action, Operator, Record, StoredReply, noun
from ...model.states import IN_OUTBOX, UNFINISHED
from ...support.errors import Refused
from .. import audit
from ..inbox import session_queue
from ..journal import steps
from ..outbox import replies
from ..tx import D, Tx
from . import restoration
from .accounts import NO_ACCOUNT

LOOK_BACK = 2000  # messages of a chat; after more than these, the sender is taken to have written


async def find(tx: Tx, kind: type[D], id: int | str) -> D:
    item = await tx.get(kind, id)
    if item is None:
        raise Refused(f"there is no {noun(kind)} {id}")
    return item


async def _find_effect(tx: Tx, id: str) -> Action | StoredReply:
    return await tx.get(StoredReply, id) or await find(tx, Action, id)


async def check_unchanged(tx: Tx, id: str, seen: int) -> None:
    """Refuse if the action or reply has changed since the operator saw it, so that their verdict fits the right
    attempt.
    """
    if (effect := await _find_effect(tx, id)).changes != seen:
        raise Refused(
            f"this {noun(type(effect))} has changed since it was shown, and is now {effect.state}; "
            f"nothing was done, so look again"
        )


async def other_copy(tx: Tx, record: Record) -> Record | None:
    """Another record of the same message that counts in this one's place, as when a copy came after the key's expiry.

    A newer copy counts, unless it is stale. Then the older one does, unless an operator has forgotten its key.
    """
    for other in await tx.find(Record, "key", record.key, newest=True):
        if other.id > record.id and other.state != "stale":
            return other
        if other.id < record.id and record.state == "stale" and not other.forgotten_at:
            return other
    return None


async def has_written_since(tx: Tx, record: Record) -> bool:
    """Whether the sender has written, edited or recalled anything since this message stopped.

    They may then have asked again, or changed their mind. The message's own answers and pieces do not count.
    True also if the store can no longer tell.
    """
    if tx.now >= record.changed_at + max(tx.rules.history, (await tx.profile(record.channel)).ttl):
        return True  # what they wrote may have been purged
    later = [r for r in await tx.find(Record, "session", record.session, LOOK_BACK, newest=True) if r.id > record.id]
    theirs = [r for r in later if r.sender == record.sender and (r.owner != record.key or r.kind == "amendment")]
    # An id is a time too, and rises even if the clock is set back.
    since = [r for r in theirs if r.state in UNFINISHED or max(r.changed_at, r.id / 1e6) >= record.changed_at]
    return bool(since) or len(later) == LOOK_BACK


async def carries_on(tx: Tx, record: Record) -> bool:
    """Whether a message goes on by itself once the unknown actions that stopped it are resolved."""
    if not (record.needs_person and record.kind == "message") or await other_copy(tx, record):
        return False
    return not (await restoration.stopped_before_restore(tx, record) or await has_written_since(tx, record))


@audit.recorded
async def dismiss(tx: Tx, id: str, who: Operator) -> Action | StoredReply:
    action = await _find_effect(tx, id)
    if not action.needs_person:
        raise Refused(
            f"this action or reply is {action.state} and does not need a person, so there is nothing to dismiss"
        )
    if isinstance(action, StoredReply) and action.substate == "stranded":
        await replies.close(tx, action, "unknown" if action.doubt_since else "failed", NO_ACCOUNT)
    action.substate = "dismissed"
    action.note(tx.now, "dismissed", f"by {who}")
    tx.put(action)
    return action


@audit.recorded
async def undismiss(tx: Tx, id: str, who: Operator) -> Action | StoredReply:
    effect = await _find_effect(tx, id)
    if effect.substate != "dismissed":
        raise Refused("this action or reply is not dismissed, so there is nothing to undo")
    effect.substate = ""
    effect.note(tx.now, "undismissed", f"by {who}")
    tx.put(effect)
    return effect


async def resolve_or_correct(
    tx: Tx, id: str, who: Operator, done: bool, result: str | None = None
) -> Action | StoredReply:
    """Resolve an action or a reply. If the action is already done, correct its result instead."""
    action = await tx.get(Action, id)
    if action and done and action.state == "done" and (result is not None or action.result is None):
        return await correct(tx, id, who, result or "null")
    return await resolve(tx, id, who, done, result)


@audit.recorded
async def resolve(tx: Tx, id: str, who: Operator, done: bool, result: str | None = None) -> Action | StoredReply:
    """Say whether an action happened or a reply arrived."""
    effect, reason = await _find_effect(tx, id), f"resolved by {who}"
    if isinstance(effect, StoredReply):
        return await _resolve_reply(tx, effect, reason, done)
    return await _resolve_action(tx, effect, reason, done, result)


async def _resolve_reply(tx: Tx, reply: StoredReply, reason: str, done: bool) -> StoredReply:
    """Mark a reply as delivered, or else send it again."""
    if reply.state not in ("unknown", "failed"):
        raise Refused(f"the reply is {reply.state}; only an undelivered reply can be resolved")
    if reply.erased:
        raise Refused("the reply has been erased, so it cannot be resolved or sent again")
    if done:
        await replies.close(tx, reply, "done", reason)
    elif await replies.question_is_closed(tx, reply):
        raise Refused(
            "this question is closed, and an answer could be taken for another question's; dismiss it instead"
        )
    else:
        reply.retire_platform_id()
        await replies.enqueue(tx, reply, reason)
    return reply


@audit.recorded
async def correct(tx: Tx, id: str, who: Operator, result: str) -> Action:
    """Replace the result of an action that is done. The timeline keeps the old and the new result."""
    action = await find(tx, Action, id)
    old, action.result, action.file, action.is_erased = audit.result_of(action), result, None, False
    await audit.enter(tx, action, "done", f"corrected by {who}")
    await steps.correct(tx, action)
    action.note(tx.now, "corrected", f"from {old or 'no result'} to {audit.result_of(action)}")
    tx.put(action)
    return action


async def _resolve_action(tx: Tx, action: Action, reason: str, done: bool, result: str | None) -> Action:
    """Mark an unknown action as done or failed, and resume the runs that stopped at it."""
    if action.state != "unknown":
        raise Refused(f"the action is {action.state}; only an unknown action can be resolved, or a done one corrected")
    blocked, action.blocked, action.result, action.file = action.blocked, [], result or "null", None
    await audit.enter(tx, action, "done" if done else "failed", reason)
    tx.put(action)
    for record_id in sorted(blocked):
        record = await tx.get(Record, record_id)
        if record is None or action.id not in record.blocked_on:
            continue
        record.blocked_on.remove(action.id)
        if not record.blocked_on and await carries_on(tx, record):
            await session_queue.requeue(tx, record, f"{action.name} was {reason}")
        else:
            if record.state == "interrupted" and not record.blocked_on:
                record.reason = (
                    f"{action.name} was {reason} as {'done' if done else 'not done'}; retry or dismiss the message"
                )
            tx.put(record)
    return action


@audit.recorded
async def remove(tx: Tx, id: str, who: Operator) -> Action:
    """Free a business key, so that its action can happen again. Its timeline stays for the length of the history."""
    action = await _find_effect(tx, id)
    if isinstance(action, StoredReply) or action.scope == "message":
        raise Refused("only an action of session or global scope has a business key; this one goes with its message")
    if action.state in (*IN_OUTBOX, "removed") or action.blocked or action.needs_person:
        raise Refused(
            f"the action is {action.state}, so its key cannot be removed"
            + ("; resolve it first" if action.state == "unknown" else "")
        )
    await audit.enter(tx, action, "removed", f"by {who}")
    action.result, action.due = "null", tx.now + tx.rules.history
    tx.put(action)
    return action
