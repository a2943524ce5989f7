"""Finds and closes the open requests whose tools have changed, so that no yes is spent on other terms."""

from collections import Counter
from collections.abc import Mapping

from ..ledger.inbox import requests
from ..model.documents import Claim, Record
from ..store.base import Store

Terms = Mapping[str, Mapping[str, str]]  # by account, and then by tool


async def find(store: Store, terms: Terms) -> dict[int, str]:
    """The tools of those requests, by their records."""
    ids = [claim.record_id async for claim in store.every(Claim)]
    return {
        record.id: request.tool
        for record in await store.view(lambda tx: tx.get_many(Record, ids))
        if (request := record.open_request) and record.channel in terms
        if terms[record.channel].get(request.tool) != request.terms
    }


def warnings(found: dict[int, str]) -> list[str]:
    return [
        f"{tool}: its settings have changed, so `serve` closes its {count} open request(s), and tells both sides"
        for tool, count in Counter(found.values()).items()
    ]


async def close(store: Store, found: dict[int, str]) -> None:
    for id in found:
        await store.write(requests.close, id, "terms_changed", requests.TERMS_CHANGED)
