"""For how long a record holds its key."""

from ..model.documents import FINISHED, UNFINISHED, Record
from .tx import Tx

RECENT = 300  # a key that seems younger than this has not been aged by a wrong clock


async def holder(tx: Tx, key: str) -> Record | None:
    record = await tx.newest(key)
    if record and (record.state in UNFINISHED or tx.now < await expiry(tx, record) or may_be_live(tx, record)):
        return record
    return None


def hold(tx: Tx, record: Record, ttl: float) -> None:
    """For `ttl` from now, by whichever clock turns out to be right."""
    record.expires = max(record.expires, tx.now + max(0, tx.clock.step) + ttl)


async def expiry(tx: Tx, record: Record) -> float:
    """A TTL that has been raised covers the keys that were stored before."""
    ended = _ended(record)
    return record.expires if ended is None else max(record.expires, ended + (await tx.profile(record.channel)).ttl)


def may_be_live(tx: Tx, record: Record) -> bool:
    """A process that has just started cannot tell a long downtime from a clock that has jumped ahead."""
    ended = _ended(record)
    return tx.clock.may_be_ahead() and ended is not None and ended < tx.now - tx.clock.uptime - RECENT


def _ended(record: Record) -> float | None:
    """None if it has not, or if an operator has freed its key since."""
    for event in reversed(record.timeline):
        if event.what in FINISHED:
            return event.at
        if event.what == "forgotten" or event.what in UNFINISHED:
            break
    return None
