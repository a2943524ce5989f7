"""What is stored about a long connection: which replica holds it, if only one may, and whether it keeps failing."""

from ...model.documents import Listener, Outage
from ...support.clock import TOLERANCE
from ..tx import Tx

FAILURE_LASTS = 45  # unless it is renewed; long enough for a restart, or for a new connection to prove itself


async def claim(tx: Tx, identity: str, holder: str) -> bool:
    """Take or renew the lease. Returns False while another replica has it."""
    lease = await tx.get(Listener, identity)
    # A lease that is dated in the future was granted before the clock was set back.
    if lease and lease.holder != holder and lease.renewed_at - TOLERANCE < tx.now < (lease.due or 0):
        return False
    tx.put(Listener(identity, holder, tx.now, due=tx.now + tx.lease))
    return True


async def release(tx: Tx, identity: str, holder: str) -> None:
    if (lease := await tx.get(Listener, identity)) and lease.holder == holder:
        tx.delete(lease)


def _failure_id(channel: str) -> str:
    return f"receiving:{channel}"


async def failure_of(tx: Tx, channel: str) -> Outage | None:
    failure = await tx.get(Outage, _failure_id(channel))
    return failure if failure and (failure.due or 0) > tx.now else None


async def note_failure(tx: Tx, channel: str, reason: str, needs_person_after: float) -> None:
    failure = await failure_of(tx, channel) or Outage(_failure_id(channel), since=tx.now)
    failure.reason, failure.due = reason, tx.now + FAILURE_LASTS
    failure.is_lasting = tx.now - failure.since >= needs_person_after
    tx.put(failure)


async def end_failure(tx: Tx, channel: str) -> None:
    if failure := await failure_of(tx, channel):
        tx.delete(failure)
