"""Upkeep as one transaction, for tests that drive the ledger by hand."""

from gateway.ledger.operator import upkeep
from gateway.model.documents import TIMERS, WATCH


async def watch(tx):
    for lane in (WATCH, TIMERS):
        for item in (await upkeep.due_in(tx, lane))[0]:
            await upkeep.handle_due(tx, item)
