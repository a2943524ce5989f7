"""What an operator can do to a message. Its timeline and the audit trail say who did it."""

from ...model.documents import Action, Body, Operator, Record, StoredReply
from ...model.states import GONE_BACK_IN_TIME, TROUBLED, UNFINISHED
from ...support.errors import Refused
from .. import audit
from ..consent import questions
from ..inbox import cancellation, endings, keys, reminders, session_queue
from ..journal import steps
from ..tx import Tx
from . import effects, restoration
from .accounts import NO_ACCOUNT

_NEVER_RUNS = {
    "send": "this record is an outgoing send, so there is nothing to run; resolve its reply instead",
    "amendment": "this record is a recall or an edit, so there is nothing to run",
    "placeholder": "only a recall or an edit of this message has arrived, so there is nothing to run",
    "refusal": "this record only says that events were refused, so there is nothing to run; dismiss it instead",
    "handover": "this record is a hand-over that has ended; take the conversation in the console, or dismiss it",
    "colleague": "this message was written by a colleague, so no agent runs it",
    "recalled": "the sender has recalled this message, or one that was merged into it; dismiss it instead",
    "erased": "the message has been erased, so there is nothing to run",
}


@audit.recorded
async def retry(tx: Tx, id: int, who: Operator) -> Record:
    record = await effects.find(tx, Record, id)
    if record.state not in (*TROUBLED, "ignored"):
        hint = f"; this message belongs to the run of {record.owner}" if record.owner and not record.attempts else ""
        raise Refused(
            f"the message is {record.state}, "
            f"and only a failed, interrupted, stale or ignored message can be retried{hint}"
        )
    if record.kind == "reminder":
        await reminders.set_again(tx, record, f"retried by {who}")
        return record
    if record.kind != "message":
        raise Refused(_NEVER_RUNS[record.kind])
    for action in await tx.get_many(Action, record.blocked_on):
        if action.state == "unknown":
            then = "it carries on by itself" if await effects.carries_on(tx, record) else "then retry it"
            raise Refused(
                f"the message would stop again at the action {action.name!r}; "
                f"say first whether that happened, and {then}: "
                f"gateway actions resolve {action.id}"
            )
    if other := await effects.other_copy(tx, record):
        when = "again" if other.id > record.id else "before"
        raise Refused(
            f"the same message arrived {when} as record {other.id}, so a retry would run twice; dismiss it instead"
        )
    record.crashes, record.unreachable_since, record.blocked_on = 0, None, []
    record.retried_at, record.retry_entry = tx.now, record.attempts + 1
    if await restoration.ended_before_restore(tx, record):
        await questions.void_all(tx, record, GONE_BACK_IN_TIME)
    await steps.forget_failures(tx, record, past_sleeps=True)
    await _forget_unread_files(tx, record)
    await session_queue.requeue(tx, record, f"retried by {who}")
    return record


async def _forget_unread_files(tx: Tx, record: Record) -> None:
    """Let a retry read the attachments that could not be read, since the cause may have been mended."""
    body = await tx.need(Body, record.id)
    for file in body.whole().attachments:
        if file.reading and file.reading.problem:
            file.reading = None
            tx.put(body)


@audit.recorded
async def cancel(tx: Tx, id: int, who: Operator) -> Record:
    record = await effects.find(tx, Record, id)
    if record.state not in UNFINISHED:
        raise Refused(f"the message is {record.state}, and only a queued, running or waiting message can be cancelled")
    if not record.desk_work:  # its customer is told that they are back with the bot
        await endings.post(tx, record, "cancelled", await endings.begun_by(tx, [record]))
    await cancellation.cancel(tx, record, f"by {who}")
    return record


async def own_unknown_actions(tx: Tx, id: int) -> list[Action]:
    """The message's unknown actions that need a person. They are dismissed together with the message."""
    return [action for action in await tx.owned_by(Action, id) if action.needs_person and action.scope == "message"]


@audit.recorded
async def dismiss(tx: Tx, id: int, who: Operator, *, alone: bool = False) -> Record:
    """Record that the message no longer needs a person. Unless `alone`, its replies and own actions go with it."""
    record = await effects.find(tx, Record, id)
    own = [reply.id for reply in await tx.owned_by(StoredReply, id) if reply.needs_person]
    own += [action.id for action in await own_unknown_actions(tx, id)]
    own = [] if alone else own
    if not (record.needs_person or own):
        raise Refused(f"the message is {record.state} and does not need a person, so there is nothing to dismiss")
    for effect in own:
        await effects.dismiss(tx, effect, who)
    record.note(tx.now, "dismissed", f"by {who}")
    if record.substate == "stranded":
        await cancellation.cancel(tx, record, NO_ACCOUNT)
    elif record.needs_person:
        record.substate = "dismissed"
        session_queue.store_finished(tx, record)
    else:
        tx.put(record)
    return record


@audit.recorded
async def undismiss(tx: Tx, id: int, who: Operator, *, alone: bool = False) -> Record:
    record = await effects.find(tx, Record, id)
    owned: list[Action | StoredReply] = [*await tx.owned_by(StoredReply, id)]
    owned += [action for action in await tx.owned_by(Action, id) if action.scope == "message"]
    own = [effect for effect in owned if effect.substate == "dismissed" and not alone]
    if record.kind == "erased" or not (record.substate == "dismissed" or own):
        raise Refused(
            "the message is cancelled, which cannot be undone"
            if record.state == "cancelled"
            else "the message is not dismissed, so there is nothing to undo"
        )
    for effect in own:
        await effects.undismiss(tx, effect.id, who)
    record.substate = "" if record.substate == "dismissed" else record.substate
    record.note(tx.now, "undismissed", f"by {who}")
    tx.put(record) if record.state in UNFINISHED else session_queue.store_finished(tx, record)
    return record


@audit.recorded
async def forget(tx: Tx, id: int, who: Operator) -> Record:
    record = await effects.find(tx, Record, id)
    if record.state in UNFINISHED:
        raise Refused(f"the message is {record.state}; its key cannot be forgotten until it is finished")
    holder = await keys.live_record(tx, record.key)
    if holder is None or holder.id != id:
        raise Refused(
            f"the message's key now belongs to record {holder.id}; forget that record instead"
            if holder
            else "the message's key is free already: it has expired or been forgotten"
        )
    record.expires = record.forgotten_at = tx.now
    record.note(tx.now, "forgotten", f"by {who}")
    session_queue.store_finished(tx, record)
    return record
