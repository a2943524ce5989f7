"""Claims what is due in a lane, as far as there is room, and holds each claim while its task works."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any, Generic

from ..ledger import upkeep
from ..ledger.tx import Tx
from ..support.errors import Fenced
from ..support.logs import log, trace
from .base import Listed, Store
from .lease import Lease
from .signals import Wakeup


async def forever(name: str, step: Callable[[], Awaitable[None]]) -> None:
    """A fault in a background loop must not end it unnoticed."""
    while True:
        try:
            return await step()
        except Exception as error:
            log.error("loop_failed", loop=name, **trace(error))
            await asyncio.sleep(1)


class WorkerPool(Generic[Listed]):
    def __init__(
        self,
        store: Store,
        lane: str,
        capacity: int,
        claim: Callable[[Tx, int], Awaitable[tuple[list[Listed], float]]],
        work: Callable[[Lease[Listed]], Coroutine[Any, Any, None]],
        room: Callable[[Iterable[float]], int] | None = None,
    ) -> None:
        """`room` narrows the capacity, given when each piece of the work in hand began."""
        self._room = room
        self._store, self._lane, self._free = store, lane, capacity
        self._claim: Callable[[Tx, int], Awaitable[tuple[list[Listed], float]]] = claim
        self._work: Callable[[Lease[Listed]], Coroutine[Any, Any, None]] = work
        self._busy: dict[asyncio.Task[None], Lease[Listed]] = {}
        self._wakeup = Wakeup()
        self._claim_until = math.inf

    @property
    def _stopping(self) -> bool:
        return self._claim_until < math.inf

    def start(self) -> None:
        self._claiming = asyncio.create_task(forever(self._lane, self._claim_all))
        self._renewing = asyncio.create_task(forever(self._lane, self._renew_all))

    async def stop(self, grace: float, *, drain: float = 0) -> list[Lease[Listed]]:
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
        with self._store.signals.watch(self._lane) as self._wakeup:
            while time.monotonic() < self._claim_until:
                last_round = self._stopping and not self._busy
                pause = await self._fill()
                if last_round and not self._busy:
                    return
                await self._wakeup.wait(min(pause, self._claim_until - time.monotonic()))

    async def _fill(self) -> float:
        """Returns how long to wait if nothing happens."""
        room = min(self._free, upkeep.BATCH)
        if not room:
            return self._store.poll
        if self._room:
            room = min(room, self._room(lease.began for lease in self._busy.values() if not lease.ended))
            if not room:
                return 0.1
        began = time.monotonic()
        items, next_due = await self._store.transact_with_retry(lambda tx: self._claim(tx, room))
        self._free -= len(items)
        for item in items:
            lease = Lease(self._store, item, began, self._release_worker)
            task = asyncio.create_task(self._hold(lease))
            self._busy[task] = lease
        return min(next_due, self._store.poll)

    def _release_worker(self) -> None:
        self._free += 1
        self._wakeup.set()

    async def _hold(self, lease: Lease[Listed]) -> None:
        try:
            await self._work(lease)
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

    async def _renew(self, task: asyncio.Task[None], lease: Lease[Listed]) -> None:
        try:
            await lease.renew()
        except Fenced:
            if not lease.ended and task.cancel():
                log.warning("fenced", key=lease.key)
