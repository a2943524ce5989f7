"""The loops that act when time runs out."""

import asyncio
from functools import partial

from ..ledger import outbox, upkeep
from ..logs import log
from ..store.base import Store
from ..store.model import WATCH, Action, Filter


async def watch(store: Store) -> None:
    with store.signals.watch(WATCH) as bell:
        while True:
            changed, next_due = await store.persist(upkeep.watch)
            for record in changed:
                log.warning("recovered", key=record.key, state=record.state, reason=record.reason)
            if next_due > 0:
                await bell.rung(min(next_due, store.lease / 2, store.poll))


async def purge(store: Store) -> None:
    while True:
        if not await store.persist(upkeep.purge):
            await asyncio.sleep(min(30, max(1, store.rules.history / 4)))


async def fail_orphans(store: Store) -> None:
    """No sender claims a reply whose account has been removed from the configuration."""
    while True:
        async for reply in store.scan(Action, Filter(state="queued")):
            if reply.channel not in store.rules.channels:
                await store.persist(partial(outbox.withdraw, reply_id=reply.id, reason=outbox.NO_ACCOUNT))
        await asyncio.sleep(600)
