"""What an operator can do. Each leaves an event that says who did it."""

from ..model.documents import IN_OUTBOX, TROUBLED, UNFINISHED, Action, Body, Event, Record, Reply
from ..support.errors import Refused
from . import cancellation, keys, outbox, questions, restoration, session_queue
from .accounts import NO_ACCOUNT
from .tx import D, Tx


async def _find(tx: Tx, kind: type[D], id: int | str) -> D:
    item = await tx.get(kind, id)
    if item is None:
        raise Refused(f"there is no {kind.__name__.lower()} {id}")
    return item


async def _find_effect(tx: Tx, id: str) -> Action | Reply:
    return await tx.get(Reply, id) or await _find(tx, Action, id)


async def check_unchanged(tx: Tx, id: str, seen: int) -> None:
    """What an operator says of one attempt must not be taken for a later one."""
    if len((effect := await _find_effect(tx, id)).timeline) != seen:
        raise Refused(f"it has changed since it was shown, and is now {effect.state}; nothing was done, so look again")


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
    if record.erased:
        raise Refused("it has been erased")
    for action in await tx.get_many(Action, record.blocked_on):
        if action.state == "unknown":
            then = "then retry it" if await restoration.is_held(tx, record) else "it carries on by itself"
            raise Refused(
                f"it would stop again at the action {action.name!r}; say first whether that happened, and {then}: "
                f"gateway actions resolve {action.id}"
            )
    if record.placeholder or (await tx.need(Body, id)).message.amends:
        raise Refused("it is a recall or an edit, and there is nothing to run")
    if newest := await _successor(tx, record):
        raise Refused(f"its key was admitted again as record {newest.id}, so it would run twice; dismiss it instead")
    record.crashes, record.unreachable_since, record.blocked_on = 0, None, []
    if record.diverged:
        record.diverged = False
        await questions.void_all(tx, record)
    await session_queue.requeue(tx, record, f"retried by {who}")
    return record


async def cancel(tx: Tx, id: int, who: str) -> Record:
    record = await _find(tx, Record, id)
    if record.state not in UNFINISHED:
        raise Refused(f"it is {record.state}, and only a queued, running or waiting message is cancelled")
    await outbox.notify(tx, record, "cancelled", "cancelled")
    await cancellation.cancel(tx, record, f"by {who}")
    return record


async def own_unknown_actions(tx: Tx, id: int) -> list[Action]:
    """Those that need a person, and are dismissed with their message."""
    return [action for action in await tx.steps_of(Action, id) if action.needs_person and action.scope == "message"]


async def dismiss(tx: Tx, id: int, who: str) -> Record:
    """The message, its replies and its own actions need nobody any more."""
    record = await _find(tx, Record, id)
    own = [reply.id for reply in await tx.steps_of(Reply, id) if reply.needs_person]
    own += [action.id for action in await own_unknown_actions(tx, id)]
    if not (record.needs_person or own):
        raise Refused(f"it is {record.state} and needs nobody")
    for effect in own:
        await dismiss_action(tx, effect, who)
    record.timeline.append(Event(tx.now, "dismissed", f"by {who}"))
    if record.stranded:
        await cancellation.cancel(tx, record, NO_ACCOUNT)
    elif record.needs_person:
        record.dismissed = True
        session_queue.store_finished(tx, record)
    else:
        tx.put(record)
    return record


async def undismiss(tx: Tx, id: int, who: str) -> Record:
    record = await _find(tx, Record, id)
    when = next((event.at for event in reversed(record.timeline) if event.what == "dismissed"), None)
    effects: list[Action | Reply] = [*await tx.steps_of(Reply, id), *await tx.steps_of(Action, id)]
    own = [effect for effect in effects if effect.dismissed and effect.timeline[-1].at == when]
    if record.erased or not (record.dismissed or own):
        raise Refused(
            "it is cancelled, which cannot be undone" if record.state == "cancelled" else "it is not dismissed"
        )
    for effect in own:
        await undismiss_action(tx, effect.id, who)
    record.dismissed = False
    record.timeline.append(Event(tx.now, "undismissed", f"by {who}"))
    tx.put(record) if record.state in UNFINISHED else session_queue.store_finished(tx, record)
    return record


async def undismiss_action(tx: Tx, id: str, who: str) -> Action | Reply:
    effect = await _find_effect(tx, id)
    if not effect.dismissed:
        raise Refused("it is not dismissed")
    effect.dismissed = False
    effect.timeline.append(Event(tx.now, "undismissed", f"by {who}"))
    tx.put(effect)
    return effect


async def forget(tx: Tx, id: int, who: str) -> Record:
    record = await _find(tx, Record, id)
    if record.state in UNFINISHED:
        raise Refused(f"it is {record.state}; a key cannot be forgotten until its message is finished")
    holder = await keys.holder(tx, record.key)
    if holder is None or holder.id != id:
        raise Refused(
            f"its key is now held by record {holder.id}; forget that one" if holder else "its key is free already"
        )
    record.expires = tx.now
    record.timeline.append(Event(tx.now, "forgotten", f"by {who}"))
    session_queue.store_finished(tx, record)
    return record


async def dismiss_action(tx: Tx, id: str, who: str) -> Action | Reply:
    action = await _find_effect(tx, id)
    if not action.needs_person:
        raise Refused(f"it is {action.state} and needs nobody")
    if isinstance(action, Reply) and action.stranded:
        await outbox.close(tx, action, "unknown" if action.doubt_since else "failed", NO_ACCOUNT)
    action.dismissed = True
    action.timeline.append(Event(tx.now, "dismissed", f"by {who}"))
    tx.put(action)
    return action


async def resolve(tx: Tx, id: str, who: str, done: bool, result: str | None = None) -> Action | Reply:
    """Say whether an action happened or a reply arrived. With a `result`, a done action's is corrected."""
    effect, reason = await _find_effect(tx, id), f"resolved by {who}"
    if isinstance(effect, Reply):
        return await _resolve_reply(tx, effect, reason, done)
    return await _resolve_action(tx, effect, reason, done, result)


async def _resolve_reply(tx: Tx, reply: Reply, reason: str, done: bool) -> Reply:
    """One that did not arrive is sent again."""
    if reply.state not in ("unknown", "failed"):
        raise Refused(f"it is {reply.state}; only an undelivered reply can be resolved")
    if reply.erased:
        raise Refused("it has been erased")
    if done:
        await outbox.close(tx, reply, "done", reason)
    elif await outbox.question_is_closed(tx, reply):
        raise Refused("this question is closed, and its answer would go to another; dismiss it instead")
    else:
        reply.replaces += [reply.platform_id] if reply.platform_id else []
        await outbox.enqueue(tx, reply, reason)
    return reply


async def _resolve_action(tx: Tx, action: Action, reason: str, done: bool, result: str | None) -> Action:
    """The runs that stopped at it carry on."""
    is_correction = done and action.state == "done" and (result is not None or action.result is None)
    if action.state != "unknown" and not is_correction:
        raise Refused(f"it is {action.state}; an unknown action can be resolved, and a done one given another result")
    blocked, action.blocked, action.result = action.blocked, [], result or "null"
    action.enter("done" if done else "failed", tx.now, reason)
    tx.put(action)
    for record_id in sorted(blocked):
        record = await tx.get(Record, record_id)
        if record is None or action.id not in record.blocked_on:
            continue
        record.blocked_on.remove(action.id)
        is_free = record.needs_person and not record.blocked_on
        if is_free and not (await _successor(tx, record) or await restoration.is_held(tx, record)):
            await session_queue.requeue(tx, record, f"{action.name} was {reason}")
        else:
            tx.put(record)
    return action


async def remove(tx: Tx, id: str, who: str) -> Action:
    """Free a business key, so that its action can happen again. Its steps stay for the length of the history."""
    action = await _find_effect(tx, id)
    if isinstance(action, Reply) or action.scope == "message":
        raise Refused("only an action of session or global scope has a business key; this one goes with its message")
    if action.state in (*IN_OUTBOX, "removed") or action.blocked or action.needs_person:
        raise Refused(f"it is {action.state}" + ("; resolve it first" if action.state == "unknown" else ""))
    action.enter("removed", tx.now, f"by {who}")
    action.result, action.due = "null", tx.now + tx.rules.history
    tx.put(action)
    return action
