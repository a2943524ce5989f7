"""Reads the audit trail, for the console and for `gateway audit`."""

from collections.abc import AsyncIterator

from ..model.documents import AuditEntry, Party
from ..model.queries import Filter
from ..store.base import Store
from .views import View, iso

_NOBODY = Party("", "")


async def rows(store: Store, span: Filter) -> AsyncIterator[View]:
    """The entries from `span.since` up to `span.before`, newest first. They are read a few hundred at a time."""
    position = span.before
    while position > span.since:
        entries, position = await store.scan(AuditEntry, (), position, AuditEntry)
        for entry in entries:
            if entry.id >= span.since:
                yield _row(entry)


async def page(store: Store, span: Filter, limit: int) -> View:
    found: list[View] = []
    async for row in rows(store, span):
        if len(found) == limit:
            return {"rows": found, "before": found[-1]["id"]}
        found.append(row)
    return {"rows": found, "before": ""}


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
