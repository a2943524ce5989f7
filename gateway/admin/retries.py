"""Decides which messages a bulk retry leaves out: those stopped on purpose, and those that cannot run."""

from collections.abc import Sequence

from ..ledger.operator import restoration
from ..ledger.tx import Tx
from ..model.documents import Body, Record

# An operator can ask for these kinds by name.
ON_REQUEST = {
    "stale": "stale: dated so far back that it may be a replay, or may have been done already",
    "unreadable": "unreadable: the gateway could not make out what was sent",
    "looping": "looping: held back on arrival, as in a loop between two bots",
    "restored": "restored: unfinished or failed in a backup, so it may have been done since",
}
NEVER = {
    "blocked": "stopped at an unknown action: say first whether that action happened",
    "unrunnable": "with nothing to run, such as a recalled or an erased message",
}


async def kinds(tx: Tx, records: Sequence[Record]) -> dict[int, str]:
    """Each record's kind in `ON_REQUEST` or `NEVER`; empty for a message that simply went wrong."""
    bodies = await tx.get_many(Body, [record.id for record in records])
    unreadable = {body.id for body in bodies if body.inbound and body.inbound.unreadable}
    return {record.id: await _kind(tx, record, record.id in unreadable) for record in records}


async def _kind(tx: Tx, record: Record, is_unreadable: bool) -> str:
    if record.kind not in ("message", "reminder"):
        return "unrunnable"
    if record.blocked_on:
        return "blocked"
    if record.state == "stale":
        return "stale"
    if record.state == "failed" and is_unreadable:
        return "unreadable"
    if record.state == "failed" and not record.attempts:
        return "looping"
    return "restored" if await restoration.stopped_before_restore(tx, record) else ""
