"""Lists each caller's unfinished calls on an account that serves tools. Each call has a session of its own."""

from ...model.documents import OpenCalls, Record
from ...model.states import UNFINISHED
from ...support.errors import Refused, StoreUnavailable
from ...support.ids import derive
from ..tx import Tx

MAX_OPEN = 500
FEW = 16


class TooManyCalls(Refused, StoreUnavailable):
    pass


async def _of(tx: Tx, channel: str, sender: str) -> OpenCalls:
    id = derive("calls", channel, sender)
    return await tx.get(OpenCalls, id) or OpenCalls(id)


async def unfinished(tx: Tx, channel: str, sender: str) -> list[Record]:
    """A caller's calls that may still be made, oldest first. An interrupted one may have been made already."""
    records = await tx.get_many(Record, (await _of(tx, channel, sender)).records)
    return [
        record for record in records if record.state in UNFINISHED or (record.state == "failed" and record.open_request)
    ]


async def with_room(tx: Tx, channel: str, sender: str) -> OpenCalls:
    """The caller's list, for `add`. Raises `TooManyCalls`. Finished calls leave it only when it has doubled."""
    listed = await _of(tx, channel, sender)
    if len(listed.records) >= min(MAX_OPEN, FEW + 2 * listed.were_open):
        listed.records = [record.id for record in await unfinished(tx, channel, sender)]
        listed.were_open = len(listed.records)
    if len(listed.records) >= MAX_OPEN:
        raise TooManyCalls(f"the call was not taken, since {MAX_OPEN} of this caller's calls are unfinished")
    return listed


def add(tx: Tx, listed: OpenCalls, record: Record) -> None:
    listed.records.append(record.id)
    listed.due = tx.now + tx.rules.history
    tx.put(listed)


async def expire(tx: Tx, listed: OpenCalls) -> None:
    """Delete an old list, unless one of its calls still waits."""
    if any(record.state in UNFINISHED for record in await tx.get_many(Record, listed.records)):
        listed.due = tx.now + tx.rules.history
        return tx.put(listed)
    return tx.delete(listed)
