"""Why a queued reply waits, and how its wait is cut short once the cause is mended."""

from collections.abc import Sequence

from ...model.documents import Outage, StoredReply
from ..tx import Tx

LEAST_WAIT = 5  # seconds after a failure that may be a throttle, however often an operator asks
SPACING = 0.1  # between the released replies that may have been throttled
OUTAGE_LASTS = 30  # unless a replica that is still paused renews it


def behind(cause: str) -> str:
    """The reason to show for a reply that waits because an earlier reply has failed."""
    return f"waiting for an earlier reply, which could not be sent: {cause}"


async def explain(tx: Tx, replies: Sequence[StoredReply]) -> list[StoredReply]:
    """For display: give each queued reply that has no reason of its own the cause that holds it up."""
    for reply in replies:
        if reply.state == "queued" and not reply.reason:
            head = await tx.outbox_head(reply.session) if reply.due is None else None
            if head and head.reason:
                reply.reason = behind(head.reason) if head.attempts else head.reason
            elif outage := await outage_of(tx, reply.channel):
                reply.reason = behind(outage.reason)
    return [*replies]


def can_hurry(reply: StoredReply) -> bool:
    """Whether the reply waits only for our own back-off. A reply that may have arrived keeps its schedule."""
    return reply.state == "queued" and reply.due is not None and reply.back_off is not None and not reply.doubt_since


async def hurry(tx: Tx, ids: Sequence[str], note: str, released: int) -> list[float]:
    """End these replies' back-off, and return the seconds until each is due. They still pass the gate.

    `released` counts those of earlier batches, which are spaced out with these.
    """
    waits: list[float] = []
    for reply in filter(can_hurry, await tx.get_many(StoredReply, ids)):
        assert reply.due is not None and reply.back_off is not None
        slot = tx.now if reply.needs_mending else tx.now + SPACING * (released + len(waits))
        if (due := max(slot, reply.back_off.earliest)) < reply.due:
            reply.due, reply.reason = due, "" if reply.back_off.earliest <= tx.now else reply.reason
            reply.note(tx.now, "hurried", note)
            tx.put(reply)
        waits.append(max(0, reply.due - tx.now))
    return waits


async def outage_of(tx: Tx, channel: str) -> Outage | None:
    outage = await tx.get(Outage, channel)
    return outage if outage and outage.due and outage.due > tx.now else None


async def note_outage(tx: Tx, channel: str, reason: str) -> int:
    """Record that an account's sends are paused. Returns how often an operator has asked to try now."""
    outage = await outage_of(tx, channel) or Outage(channel, since=tx.now)
    if outage.reason != reason or (outage.due or 0) < tx.now + OUTAGE_LASTS / 2:
        outage.reason, outage.due = reason, tx.now + OUTAGE_LASTS
        tx.put(outage)
    return outage.tries


async def end_outage(tx: Tx, channel: str) -> None:
    if outage := await tx.get(Outage, channel):
        tx.delete(outage)


async def ask_for_probe(tx: Tx, channel: str) -> str:
    """Have each paused replica look at the platform now. Returns the cause of the pause, or empty if there is none."""
    if (outage := await outage_of(tx, channel)) is None:
        return ""
    outage.tries += 1
    tx.put(outage)
    return outage.reason
