"""A tool's open requests. Each is made once, and its sender can withdraw it until its call begins."""

from ...model.documents import Body, Claim, Record, Request
from ...model.message import Message
from ..tx import Tx
from . import call_outcomes, cancellation, endings, open_calls
from .commands import LOOK_BACK

TERMS_CHANGED = "the tool's settings changed while its request was open"


async def open_one(tx: Tx, record: Record, request: Request, lasts: float) -> bool:
    """Make this the message's open request. Returns False if another message has the same one open."""
    claim = await tx.get(Claim, request.claim)
    holder = await tx.get(Record, claim.record_id) if claim and claim.record_id != record.id else None
    if holder and holder.open_request and holder.open_request.claim == request.claim:
        return False
    record.request = request
    tx.put(record)
    lasts = lasts or (await tx.profile(record.channel)).question_timeout
    tx.put(Claim(request.claim, record.id, due=tx.now + lasts + tx.rules.history))
    return True


async def end(tx: Tx, record: Record) -> None:
    """Note that the message's request is open no more, since its call begins or was not approved."""
    if record.request and (claim := await tx.get(Claim, record.request.claim)) and claim.record_id == record.id:
        tx.delete(claim)
    record.request = None
    tx.put(record)


async def expire(tx: Tx, claim: Claim) -> None:
    """Delete an old claim, unless its request is still open, as that of a failed message may be."""
    holder = await tx.get(Record, claim.record_id)
    if holder and holder.open_request and holder.open_request.claim == claim.id:
        claim.due = tx.now + tx.rules.history
        return tx.put(claim)
    return tx.delete(claim)


async def of_sender(tx: Tx, record: Record) -> dict[int, Request]:
    """The open requests of this sender's other messages in this conversation, by their records, oldest first.

    A thread also has those of the main chat, since its history shows them.
    """
    message, found = (await tx.need(Body, record.id)).message, []
    if (await tx.profile(record.channel)).serves_tools:
        found = await open_calls.unfinished(tx, record.channel, record.sender)
    else:
        for session in dict.fromkeys(message.spellings_of_session):
            found += (latest := await tx.find(Record, "session", session, LOOK_BACK, newest=True))
            found += await tx.find(Record, "waiting", session) if len(latest) == LOOK_BACK else []
    return {
        other.id: other.open_request
        for other in sorted(found, key=lambda other: other.id)
        if other.open_request
        and other.sender in message.spellings_of_sender
        and other.thread in (record.thread, "")
        and other.id != record.id
    }


async def close(tx: Tx, id: int, notice: str, reason: str) -> bool:
    """Cancel a message for the sake of its open request, and tell both sides. Returns False if it has none.

    A message that stopped at or before a restore is left to an operator, since its call may have been made.
    """
    record = await tx.get(Record, id)
    if not (record and record.open_request) or record.stopped_by(tx.rules.restored_at):
        return False
    await endings.post(tx, record, notice, await endings.begun_by(tx, [record]))
    await cancellation.cancel(tx, record, reason, notice)
    return True


async def withdraw_call(tx: Tx, caller: Message, id: int | None) -> tuple[int, list[int]]:
    """Cancel a client's call that has not begun: the one with this id, or else its only one.

    Returns the id of the cancelled call or 0, and the ids of all that could be withdrawn.
    """
    unfinished = await open_calls.unfinished(tx, caller.channel, caller.sender)
    begun = {action.record_id for action in await endings.begun_by(tx, unfinished)}
    begun |= {record.id for record in unfinished if record.may_have_got_further(tx.rules.restored_at)}
    open_ones = [record for record in unfinished if record.id not in begun and not record.stopping]
    match [record for record in open_ones if id in (None, record.id)]:
        case [record]:
            await cancellation.cancel(tx, record, "withdrawn by its client")
            await call_outcomes.note_collected(tx, record.id)
            return record.id, []
    return 0, [record.id for record in open_ones]
