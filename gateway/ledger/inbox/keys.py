"""Decides for how long a record's key makes later copies of the message duplicates."""

from ...model.documents import Action, Record
from ...model.states import UNFINISHED
from ..tx import Tx

RECENT = 300  # a key that seems younger than this has not been aged by a wrong clock


async def live_record(tx: Tx, key: str) -> Record | None:
    """The record that makes a message with this key a duplicate, or None if the key is free."""
    record = await tx.newest(key)
    if record and (record.state in UNFINISHED or tx.now < await expiry(tx, record) or may_be_live(tx, record)):
        return record
    if record is None or record.forgotten_at or not (await tx.profile(record.channel)).serves_tools:
        return None
    has_unknown_action = any(action.needs_person for action in await tx.owned_by(Action, record.id))
    may_have_lost_one = record.needs_person and record.may_have_got_further(tx.rules.restored_at)
    return record if has_unknown_action or may_have_lost_one else None


async def is_in_doubt(tx: Tx, key: str) -> bool:
    """Whether a key has expired by the clock, and is still taken only because the clock may be wrong."""
    record = await live_record(tx, key)
    return record is not None and may_be_live(tx, record) and tx.now >= await expiry(tx, record)


def reserve(tx: Tx, record: Record, ttl: float) -> None:
    """Keep the key taken for `ttl` from now. If the clock has just jumped, the later of its two readings counts."""
    record.expires = max(record.expires, tx.now + max(0, tx.clock.step) + ttl)


async def expiry(tx: Tx, record: Record) -> float:
    """When a finished record's key is free. A TTL that has been raised covers the keys that were stored before."""
    return record.forgotten_at or max(record.expires, record.changed_at + (await tx.profile(record.channel)).ttl)


def may_be_live(tx: Tx, record: Record) -> bool:
    """Whether a key that looks expired must still be honoured.

    A process that has just started cannot tell a long downtime from a clock that has jumped ahead.
    """
    seems_old = record.changed_at < tx.now - tx.clock.uptime - RECENT
    return tx.clock.may_be_ahead() and seems_old and not record.forgotten_at
