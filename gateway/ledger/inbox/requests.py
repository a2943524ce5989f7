"""A tool's open requests. Each is made once, and its sender can withdraw it until its call begins."""

from ...model.documents import Claim, Record, Request
from ..tx import Tx
from . import cancellation, endings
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


async def of_sender(tx: Tx, record: Record) -> dict[int, Request]:
    """The open requests of this sender's other messages in this conversation, by their records, oldest first."""
    found = await tx.find(Record, "session", record.session, LOOK_BACK, newest=True)
    found += await tx.find(Record, "waiting", record.session) if len(found) == LOOK_BACK else []
    return {
        other.id: other.open_request
        for other in sorted(found, key=lambda other: other.id)
        if other.open_request
        and (other.sender, other.thread) == (record.sender, record.thread)
        and other.id != record.id
    }


async def close(tx: Tx, id: int, notice: str, reason: str) -> bool:
    """Cancel a message for the sake of its open request, and tell both sides. Returns False if it has none."""
    record = await tx.get(Record, id)
    if not (record and record.open_request):
        return False
    await endings.post(tx, record, notice, await endings.begun_by(tx, [record]))
    await cancellation.cancel(tx, record, reason, notice)
    return True
