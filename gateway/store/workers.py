"""A pool of workers that claims due items from lanes, and renews each lease while its task works."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar

from ..ledger.operator import upkeep
from ..ledger.tx import Tx
from ..support.errors import Fenced
from ..support.logs import log, trace
from .base import Store
from .lease import Lease, Leased
from .signals import Wakeup


async def forever(name: str, step: Callable[[], Awaitable[None]]) -> None:
    """Run a background loop, logging any exception and starting the loop again."""
    while True:
        try:
            return await step()
        except Exception as error:
            log.error("loop_failed", loop=name, **trace(error))
            await asyncio.sleep(1)


C = TypeVar("C")  # what a claim brings beside its item
ClaimFromLane = Callable[[Tx, str, int], Awaitable[tuple[list[tuple[Leased, C]], float]]]


class WorkerPool(Generic[Leased, C]):
    """Shares workers fairly: a free worker goes to the lane with the fewest, and no lane gets all of a large pool."""

    def __init__(
        self,
        store: Store,
        lanes: list[str],
        capacity: int,
        claim: ClaimFromLane[Leased, C],
        work: Callable[[Lease[Leased], C], Coroutine[Any, Any, None]],
        room: Callable[[Iterable[float]], int] | None = None,
    ) -> None:
        """`room` can lower the capacity. It is given the start times of the tasks that are running."""
        self._store, self._free, self._room = store, capacity, room
        self._claim: ClaimFromLane[Leased, C] = claim
        self._work: Callable[[Lease[Leased], C], Coroutine[Any, Any, None]] = work
        self._look_at = dict.fromkeys(lanes, 0.0)  # when to check each lane; the latest to get work is last
        self._most_for_a_lane = capacity - min(len(lanes) - 1, capacity // 16)
        self._working: Counter[str] = Counter()
        self._busy: dict[asyncio.Task[None], Lease[Leased]] = {}
        self._wakeup = Wakeup()
        self._claim_until = math.inf

    @property
    def _stopping(self) -> bool:
        return self._claim_until < math.inf

    def start(self) -> None:
        self._claiming = asyncio.create_task(forever("claim", self._claim_all))
        self._renewing = asyncio.create_task(forever("renew", self._renew_all))

    async def stop(self, grace: float, *, drain: float = 0) -> list[Lease[Leased]]:
        """Let the tasks finish, cancel those that do not, and return their leases.

        For the first `drain` seconds, it goes on claiming what is due.
        """
        self._claim_until = time.monotonic() + drain
        self._wakeup.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(grace):
                await asyncio.wait([self._claiming])
                while self._busy:
                    await asyncio.wait(self._busy)
        cut_short = list(self._busy.values())
        tasks = [self._claiming, self._renewing, *self._busy]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=0.5)
        return cut_short

    async def _claim_all(self) -> None:
        with self._store.signals.watch(*self._look_at) as self._wakeup:
            while time.monotonic() < self._claim_until:
                last_round = self._stopping and not self._busy
                pause = await self._claim_for_free_workers()
                if last_round and not self._busy:
                    return
                await self._wakeup.wait(min(pause, self._claim_until - time.monotonic()))

    async def _claim_for_free_workers(self) -> float:
        """Claim work for the free workers. Returns how long to wait before looking again, unless woken."""
        room = min(self._free, upkeep.BATCH)
        if not room:
            return self._store.poll
        if self._room:
            room = min(room, self._room(lease.began for lease in self._busy.values() if not lease.ended))
            if not room:
                return 0.1
        began, loop = time.monotonic(), asyncio.get_running_loop()
        announced, self._wakeup.topics = self._wakeup.topics, set()
        ready = [lane for lane, at in self._look_at.items() if at <= began or lane in announced or self._stopping]
        self._look_at |= dict.fromkeys(ready, 0.0)
        ready = [lane for lane in ready if self._working[lane] < self._most_for_a_lane]
        ready.sort(key=self._working.__getitem__)
        claims = await self._store.transact_with_retry(partial(self._claim_from_lanes, ready, room)) if ready else []
        for lane, (items, next_due) in zip(ready, claims, strict=False):
            if items:
                del self._look_at[lane]
            self._look_at[lane] = began + min(next_due, self._store.poll)
            self._free -= len(items)
            self._working[lane] += len(items)
            for item, content in items:
                lease = Lease(self._store, item, began, partial(self._release_worker, lane))
                # Not `create_task`, since the loop's task factory is there only for handlers' tasks.
                self._busy[asyncio.Task(self._work_under_lease(lease, content), loop=loop)] = lease
        soonest = (at for lane, at in self._look_at.items() if self._working[lane] < self._most_for_a_lane)
        return min(soonest, default=began + self._store.poll) - time.monotonic()

    async def _claim_from_lanes(
        self, lanes: list[str], room: int, tx: Tx
    ) -> list[tuple[list[tuple[Leased, C]], float]]:
        claims: list[tuple[list[tuple[Leased, C]], float]] = []
        while room and len(claims) < len(lanes):
            lane = lanes[len(claims)]
            share = min(math.ceil(room / (len(lanes) - len(claims))), self._most_for_a_lane - self._working[lane])
            claims.append(await self._claim(tx, lane, share))
            room -= len(claims[-1][0])
        return claims

    def _release_worker(self, lane: str) -> None:
        self._free += 1
        self._working[lane] -= 1
        self._wakeup.topics.add(lane)  # the next item of that session is about to become due
        self._wakeup.set()

    async def _work_under_lease(self, lease: Lease[Leased], content: C) -> None:
        try:
            await self._work(lease, content)
        except Fenced:
            log.warning("fenced", key=lease.key)
        except Exception as error:
            log.error("work_failed", key=lease.key, **trace(error))
            await lease.write(lambda tx: upkeep.give_up(tx, lease.item))
        finally:
            del self._busy[asyncio.current_task()]  # type: ignore[arg-type]
            lease.release_worker()
            if self._stopping:
                self._wakeup.set()

    async def _renew_all(self) -> None:
        while True:
            await asyncio.sleep(self._store.lease / 4)
            await asyncio.gather(*(self._renew(task, lease) for task, lease in self._busy.items()))

    async def _renew(self, task: asyncio.Task[None], lease: Lease[Leased]) -> None:
        try:
            await lease.renew()
        except Fenced:
            if not lease.ended and task.cancel():
                log.warning("fenced", key=lease.key)
