"""Decides which messages a bulk retry leaves out: those stopped on purpose, and those that cannot run."""

from collections.abc import Sequence
from functools import partial

from ..ledger.operator import effects, restoration
from ..ledger.tx import Tx
from ..model.documents import Action, Body, Record
from ..store.base import Store

# An operator can ask for these kinds by name.
ON_REQUEST = {
    "stale": "stale: dated so far back that it may be a replay, or may have been done already",
    "unreadable": "unreadable: the gateway could not make out what was sent",
    "looping": "looping: held back on arrival, as in a loop between two bots",
    "restored": "restored: unfinished or failed in a backup, so it may have been done since",
    "overtaken": "overtaken: it had tried an action, and its sender may have asked again since",
}
NEVER = {
    "blocked": "stopped at an unknown action: say first whether that action happened",
    "unrunnable": "with nothing to run, such as a recalled or an erased message",
}


async def kinds(store: Store, records: Sequence[Record]) -> dict[int, str]:
    """Each record's kind in `ON_REQUEST` or `NEVER`; empty for a message that simply went wrong."""
    found = await store.view(partial(_own_kinds, records=records))
    acted = {action.record_id for action in await store.view(lambda tx: tx.owned_by(Action, *found))}
    for record in (record for record in records if record.id in acted and not found[record.id]):
        if await store.view(partial(_is_overtaken, record=record)):  # each reads its chat, so acks go in between
            found[record.id] = "overtaken"
    return found


async def _is_overtaken(tx: Tx, record: Record) -> bool:
    may_ask_again = not (await tx.profile(record.channel)).only_receives  # a later event is another event
    return may_ask_again and await effects.has_written_since(tx, record)


async def _own_kinds(tx: Tx, records: Sequence[Record]) -> dict[int, str]:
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
