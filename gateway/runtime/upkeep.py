"""The loops that act when time runs out."""

import asyncio
import os
from contextlib import suppress
from functools import partial

from ..ledger import outbox, upkeep
from ..model.documents import WATCH, Action, Record
from ..model.queries import Filter
from ..store.base import Store
from ..support.clock import SETTLE
from ..support.errors import Fenced
from ..support.logs import log


async def watch(store: Store) -> None:
    with store.signals.watch(WATCH) as wakeup:
        while True:
            changed, next_due = await store.transact_with_retry(upkeep.watch)
            for record in changed:
                log.warning("recovered", key=record.key, state=record.state, reason=record.reason)
            if next_due > 0:
                await wakeup.wait(min(next_due, store.lease / 2, store.poll))


async def purge(store: Store) -> None:
    while True:
        if not await store.transact_with_retry(upkeep.purge):
            await asyncio.sleep(min(30, max(1, store.rules.history / 4)))


async def follow_clock(store: Store) -> None:
    """At start-up, and when a step in the clock comes to be believed, the store may be dated in the future."""
    while True:
        while await store.transact_with_retry(upkeep.follow_clock_back):
            pass
        leased: list[Record | Action] = [*await store.newest(Record, Filter(state="running"))]
        leased += [item for item in await store.newest(Action, Filter(state="started")) if item.kind == "reply"]
        for item in leased:
            with suppress(Fenced):
                await store.transact_with_retry(partial(upkeep.shorten_lease, claimed=item))
        while not store.clock.step:
            await asyncio.sleep(1)
        log.warning("clock_stepped", seconds=round(store.clock.step), believed_after=SETTLE)
        while store.clock.step:
            await asyncio.sleep(1)


async def watch_descriptors() -> None:
    """The event loop turns connections away in silence when it has no file descriptor for them."""
    while True:
        await asyncio.sleep(1)
        try:
            os.close(os.open(os.devnull, os.O_RDONLY))
        except OSError as error:
            log.error("out_of_descriptors", reason=error.strerror, advice="raise `ulimit -n`, or limit connections")
            await asyncio.sleep(30)


async def fail_orphans(store: Store) -> None:
    """No sender claims a reply whose account has been removed from the configuration."""
    while True:
        async for reply in store.scan(Action, Filter(state="queued")):
            if reply.channel not in store.rules.channels:
                await store.transact_with_retry(partial(outbox.withdraw, reply_id=reply.id, reason=outbox.NO_ACCOUNT))
        await asyncio.sleep(600)
