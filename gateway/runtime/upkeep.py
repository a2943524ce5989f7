"""Background loops that expire, recover and purge what is stored, and that watch for trouble."""

import asyncio
import os
import time
from contextlib import suppress
from functools import partial

from ..ledger.inbox import handovers
from ..ledger.operator import accounts, upkeep
from ..model.documents import Record, StoredReply
from ..model.queries import Filter
from ..store.base import Store
from ..store.lease import Leased
from ..support.clock import SETTLE
from ..support.errors import Fenced, StoreUnavailable
from ..support.logs import log

MARK_AGAIN_AFTER = 600


async def watch(store: Store, lane: str) -> None:
    """Act on whatever becomes due in a lane. Leases and timers each have a lane, so that neither holds up the other."""
    with store.signals.watch(lane) as wakeup:
        while True:
            if (next_due := await handle_due(store, lane)) > 0:
                await wakeup.wait(min(next_due, store.lease / 2, store.poll))


async def handle_due(store: Store, lane: str) -> float:
    """Deal with a batch of what is due in a lane, and return the seconds until more is.

    Each item has a transaction of its own, and they share their round trips and their commit.
    """
    due, next_due = await store.view_with_retry(partial(upkeep.due_in, lane=lane))
    handling = (store.transact_with_retry(partial(upkeep.handle_due, seen=item), item.session) for item in due)
    errors = []
    for result in filter(None, await asyncio.gather(*handling, return_exceptions=True)):
        if isinstance(result, BaseException):
            errors.append(result)
        else:
            log.warning("recovered", key=result.key, state=result.state, reason=result.reason)
    if errors and len(errors) == len(due):  # they stay due, so this comes once the others are done
        raise errors[0]
    return next_due


async def purge(store: Store) -> None:
    """Delete what has been kept long enough."""
    while True:
        if not await store.transact_with_retry(upkeep.purge):
            await asyncio.sleep(min(30, max(1, store.rules.history / 4)))


async def follow_clock(store: Store) -> None:
    """Correct stored times that lie in the future. This runs at start-up, and after the clock has been changed."""
    while True:
        while await store.transact_with_retry(upkeep.follow_clock_back):
            pass
        leased: list[Record | StoredReply] = [*await store.first_page(Record, Filter(state="running"))]
        leased += await store.first_page(StoredReply, Filter(state="started"))
        for item in leased:
            with suppress(Fenced):
                await store.transact_with_retry(partial(upkeep.shorten_lease, claimed=item))
        while not store.clock.step:
            await asyncio.sleep(1)
        log.warning("clock_stepped", seconds=round(store.clock.step), believed_after=SETTLE)
        while store.clock.step:
            await asyncio.sleep(1)


async def watch_descriptors() -> None:
    """Log an error when file descriptors run out, since the event loop then drops connections silently."""
    while True:
        await asyncio.sleep(1)
        try:
            os.close(os.open(os.devnull, os.O_RDONLY))
        except OSError as error:
            log.error("out_of_descriptors", reason=error.strerror, advice="raise `ulimit -n`, or limit connections")
            await asyncio.sleep(30)


async def follow_desk_settings(store: Store) -> None:
    """Bring the open hand-overs in line with a `desk` that has been removed or moved."""
    for handover in await store.view_with_retry(handovers.every):
        await store.transact_with_retry(partial(handovers.follow_settings, id=handover.id))


async def watch_accounts(store: Store) -> None:
    """Mark for an operator the messages and replies of an account that no server has.

    The marks go when a server has the account again.
    """
    missing: set[str] = set()  # in the last round; a server may have been reconnecting
    marked: dict[str, tuple[bool, float]] = {}
    while True:
        with suppress(StoreUnavailable):
            was_missing, missing = missing, set()
            for profile in await store.view(accounts.with_work):
                if not (profile.id in store.rules.accounts or await store.is_served(profile.id)):
                    missing.add(profile.id)
                stranded = profile.id in missing and profile.id in was_missing
                last, at = marked.get(profile.id, (None, 0))
                if stranded != last or (stranded and time.monotonic() - at > MARK_AGAIN_AFTER):
                    await _mark(store, Record, profile.id, stranded)
                    await _mark(store, StoredReply, profile.id, stranded)
                    if stranded:
                        log.error(
                            "account_not_served",
                            channel=profile.id,
                            advice="the account's messages and replies wait until a gateway serves it",
                        )
                    marked[profile.id] = stranded, time.monotonic()
        await asyncio.sleep(min(2 if missing else 10, store.lease))


async def _mark(store: Store, kind: type[Leased], account: str, stranded: bool) -> None:
    where = Filter(state="queued", channel=account, needs_person=not stranded)
    while page := await store.page(kind, where, upkeep.BATCH):
        await store.write(accounts.mark_stranded, page, stranded)
        where = where.after(page[-1])
