"""Sends an account's waiting replies as soon as the fault that stopped them is fixed."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from ..ledger.operator.upkeep import BATCH
from ..ledger.outbox import waits
from ..model.documents import StoredReply
from ..model.queries import Filter
from ..store.base import Store
from ..store.workers import forever
from ..support.errors import StoreUnavailable
from ..support.logs import log
from .breaker import Breaker
from .probe import Probe, find_out, is_set_within

PROBE_EVERY = 3  # seconds, and one more for each minute that the refusals have lasted
RAREST_PROBE = 30
PROBE_FOR = 600  # after the latest refusal; a reply that still waits is refused again within this time
FIRST_REST, LONGEST_REST = 2, 300  # between releases, if the released replies are refused again
LOOK_EVERY = 0.5  # during a pause, for an operator's request


@dataclass
class Released:
    waits: list[float] = field(default_factory=list)  # the seconds until each released reply is due
    in_doubt: int = 0
    others: int = 0  # they wait for the platform's rate, its window, or a time that it has named


async def release(store: Store, account: str, note: str, *, only_mended: bool = False) -> Released:
    """End the back-off of an account's replies. `only_mended` leaves those that may have been throttled."""
    where, released = Filter(state="queued", channel=account), Released()
    while page := await store.page(StoredReply, where, BATCH):
        where = where.after(page[-1])
        if ids := [r.id for r in page if waits.can_hurry(r) and (r.needs_mending or not only_mended)]:
            released.waits += await store.write(waits.hurry, ids, note, len(released.waits))
        left = [reply for reply in page if reply.due is not None and not waits.can_hurry(reply)]
        released.in_doubt += sum(bool(reply.doubt_since) for reply in left)
        released.others += sum(not reply.doubt_since and (reply.due or 0) > time.time() for reply in left)
    return released


class Recovery:
    """The background work of one account's `Sender`."""

    def __init__(self, store: Store, names: list[str], breaker: Breaker, probe: Probe) -> None:
        self._store, self._names, self._breaker, self._probe = store, names, breaker, probe
        self._refused, self._sent = asyncio.Event(), asyncio.Event()
        self._refused_at = 0.0
        self._tasks: list[asyncio.Task[None]] = []

    def start(self) -> None:
        loops = (self._release_at_start, self._release_when_mended, self._publish_pauses)
        self._tasks = [asyncio.create_task(forever(loop.__name__.strip("_"), loop)) for loop in loops]

    async def stop(self) -> None:
        """Stop the loops. Refused replies are made due now, since another replica's token may work."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._refused.is_set() and self._store.has_replicas:
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    self._release("the replica whose credentials were refused has stopped, so another may try"), 1
                )

    def refused(self) -> None:
        """Note that a send has failed for a reason that someone must fix, such as a bad token."""
        self._refused_at = time.monotonic()
        self._refused.set()
        self._sent.clear()

    def sent(self) -> None:
        self._sent.set()

    async def _release(self, note: str, *, only_mended: bool = True) -> None:
        for name in self._names:
            while True:
                with suppress(StoreUnavailable):
                    released = await release(self._store, name, note, only_mended=only_mended)
                    break
                await asyncio.sleep(1)
            if released.waits:
                log.info("replies_hurried", channel=name, replies=len(released.waits), reason=note)

    async def _release_at_start(self) -> None:
        await self._release("the gateway has started", only_mended=False)

    async def _release_when_mended(self) -> None:
        rest = FIRST_REST
        while True:
            await self._refused.wait()
            await self._wait_until_mended()
            self._refused.clear()
            await self._release("the account works again")
            await asyncio.sleep(rest)
            rest = min(2 * rest, LONGEST_REST) if self._refused.is_set() else FIRST_REST

    async def _wait_until_mended(self) -> None:
        """Wait until a send succeeds, or until a probe succeeds after an earlier probe has failed.

        If the first probe succeeds although sends are refused, probes cannot see the fault, and no more are made.
        """
        began, asked_wait, has_failed, is_blind = time.monotonic(), 0.0, False, False
        while True:
            pause = min(RAREST_PROBE, PROBE_EVERY + (time.monotonic() - began) / 60)
            if await is_set_within(self._sent, max(pause, asked_wait)):
                return
            if not is_blind and time.monotonic() - self._refused_at <= PROBE_FOR:
                works, _, asked_wait = await find_out(self._probe)
                if works and has_failed:
                    return
                if works:
                    is_blind = True
                else:
                    has_failed = True

    async def _publish_pauses(self) -> None:
        """Keep the cause of a pause in the store, where operators read it and can ask for a probe."""
        breaker, account, transact = self._breaker, self._breaker.account, self._store.transact_with_retry
        while True:
            await breaker.failing.wait()
            tries_seen = 0
            while breaker.failing.is_set():
                if breaker.paused:
                    tries = await transact(partial(waits.note_outage, channel=account, reason=breaker.cause))
                    if tries > tries_seen:
                        breaker.probe_now()
                    tries_seen = tries
                await asyncio.sleep(LOOK_EVERY)
            await transact(partial(waits.end_outage, channel=account))
