"""Reads the audit trail, for the console and for `gateway audit`."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from functools import partial

from ..model.documents import AuditEntry, Party
from ..model.queries import Filter
from ..store.base import Store
from ..support.background import in_background
from ..support.jsonio import readable, well_formed
from .search import REST, SECONDS
from .views import View, iso
from .words import Words

KINDS = ("decision", "action", "change", "handover")
_NOBODY = Party("", "")


class Wanted:
    """Which entries to list. `text` is words in any field, `person` is a name or an id, and `key` is a whole key."""

    def __init__(self, text: str = "", person: str = "", kind: str = "", key: str = "") -> None:
        if kind not in ("", *KINDS):
            raise ValueError(f"kind must be one of {', '.join(KINDS)}")
        self._text, self._person = Words(well_formed(text)), Words(well_formed(person))
        self._kind, self._key = kind, key
        self.is_search = bool(text or person or kind or key)

    def among(self, entries: list[AuditEntry]) -> list[AuditEntry]:
        return [entry for entry in entries if self._kind in ("", entry.kind) and self._matches(entry)]

    def _matches(self, entry: AuditEntry) -> bool:
        if self._key not in ("", entry.key, entry.message_key):
            return False
        people = [text for party in entry.parties for text in (party.id, party.name, *party.ids)]
        people += [entry.operator.name, entry.operator.user] if entry.operator else []
        what = [entry.kind, entry.name, entry.outcome, entry.subject, entry.key, entry.message_key, entry.reason]
        said = [entry.shown, entry.answer, entry.result, entry.old, entry.new]
        return self._person.are_in(people) and self._text.are_in([*people, *what, *said])


EVERYTHING = Wanted()


async def _batches(store: Store, span: Filter, wanted: Wanted) -> AsyncIterator[tuple[list[View], int]]:
    """Yield the matches among a few hundred entries at a time, with the id that the scan has reached."""
    position = span.before
    while position > span.since:
        began = time.monotonic()
        entries, position = await store.scan(AuditEntry, (), position, AuditEntry)
        if wanted.is_search:
            entries = await in_background(None, partial(wanted.among, entries))
            await asyncio.sleep(REST * (time.monotonic() - began))
        yield [_row(entry) for entry in entries if entry.id >= span.since], position


async def rows(store: Store, span: Filter, wanted: Wanted = EVERYTHING) -> AsyncIterator[View]:
    """The entries from `span.since` up to `span.before`, newest first."""
    async for batch, _ in _batches(store, span, wanted):
        for row in batch:
            yield row


async def page(store: Store, span: Filter, limit: int, wanted: Wanted = EVERYTHING) -> View:
    """One page of entries. A search that runs out of time ends its page early, and says what time it `reached`."""
    found: list[View] = []
    deadline = time.monotonic() + SECONDS
    async for batch, position in _batches(store, span, wanted):
        found += batch
        if len(found) > limit:
            return {"rows": found[:limit], "before": found[limit - 1]["id"]}
        if wanted.is_search and position > span.since and time.monotonic() > deadline:
            return {"rows": found, "before": str(position), "reached": iso(position / 1e6)}
    return {"rows": found, "before": ""}


def changed_values(row: View) -> list[View]:
    """What an operator's change did, value by value and in words. A value that is not on one side is empty there."""
    old, new = (_in_words(json.loads(row[side] or "{}")) for side in ("old", "new"))
    return [{"name": name.replace("_", " "), "old": old.get(name, ""), "new": new.get(name, "")} for name in old | new]


def _in_words(values: object) -> dict[str, str]:
    def word(name: str, value: object) -> str:
        if name == "result" or not isinstance(value, bool | str):  # "1" and 1 are different results
            return readable(value)
        return value if isinstance(value, str) else "yes" if value else "no"

    named = values if isinstance(values, dict) else {"value": values}
    return {name: word(name, value) for name, value in named.items()}


def _listed(values: list[str]) -> str:
    """Join one value for each earlier decision. A dash stands for a missing value, so that the lists line up."""
    return ", ".join(value or "-" for value in values) if any(values) else ""


def _row(entry: AuditEntry) -> View:
    requester, decider, operator = entry.requester or _NOBODY, entry.decider or _NOBODY, entry.operator
    by = requester if entry.kind == "action" else decider
    deciders = [decision.decider or _NOBODY for decision in entry.earlier]
    return {
        "id": str(entry.id),
        "time": iso(entry.at),
        "kind": entry.kind,
        "name": entry.name,
        "outcome": entry.outcome,
        "by": operator.name if operator else by.id,
        "by_name": operator.user if operator else by.name,
        "via": operator.via if operator else by.provider,
        "shown": entry.shown,
        "answer": entry.answer,
        "asked": ", ".join(party.id for party in entry.asked),
        "key": entry.key,
        "result": entry.result,
        "decision": _listed([str(decision.entry) for decision in entry.earlier]),
        "decided": _listed([decision.outcome for decision in entry.earlier]),
        "decided_by": _listed([party.id for party in deciders]),
        "decided_by_name": _listed([party.name for party in deciders]),
        "subject": entry.subject,
        "old": entry.old,
        "new": entry.new,
        "reason": entry.reason,
        "requester": requester.id,
        "requester_name": requester.name,
        "message_key": entry.message_key,
        "record": str(entry.record_id or ""),
        "erased": entry.erased or entry.decider_erased,
        "rule": entry.rule,
    }


COLUMNS = [*_row(AuditEntry(id=0, at=0, kind="change", name=""))]
