"""Drives a gateway one step at a time, on a clock that moves only when it is told to."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from ..app import Gateway
from ..ledger.inbox import runs
from ..ledger.outbox import sending
from ..ledger.tx import ALL, Tx
from ..model.documents import TIMERS, WATCH, Record, run_lane
from ..runtime import upkeep
from ..runtime.isolation import isolate_handlers
from ..store.base import Work
from ..store.lease import Lease
from ..support.clock import Clock, ClockReading
from ..support.errors import Fenced


class StoppedClock(Clock):
    now = 1_800_000_000.25

    def read(self, wall: float, asked: float) -> ClockReading:
        return ClockReading(self.now)

    async def pause(self, seconds: float) -> None:
        self.now += seconds


class Driver:
    def __init__(self, gateway: Gateway) -> None:
        """The gateway must be open, and not started."""
        isolate_handlers()
        self._store, self._tickers = gateway.store, [*gateway.tickers.values()]
        runners = gateway.runners()
        self._runners, self.senders = [*runners], gateway.senders()
        self._lanes: list[tuple[Any, str, Any]] = [
            *((runs.claim, run_lane(account), runner) for runner, accounts in runners.items() for account in accounts),
            *((sending.claim, lane, sender.send) for sender in self.senders for lane in sender.lanes),
        ]

    async def work(self) -> None:
        """Do all that is due."""
        timers = [asyncio.create_task(runner.supervise()) for runner in self._runners]
        try:
            while await self._round():
                pass
        finally:
            for timer in timers:
                timer.cancel()

    async def until_next_appointment(self) -> float:
        """The seconds until the next tick or reminder, either of which would be late if the clock passed over it."""

        async def reminders(tx: Tx) -> list[float]:
            waiting = await tx.not_due(Record, TIMERS, ALL)
            return [record.due - tx.now for record in waiting if record.due and record.kind == "reminder"]

        return min([await self._until_next_tick(), *await self._store.view(reminders)])

    async def _until_next_tick(self) -> float:
        """Offer the ticks that are due, and return the seconds until the next."""
        return min([await ticker.offer_due() for ticker in self._tickers], default=math.inf)

    async def _round(self) -> bool:
        busy = min([await upkeep.handle_due(self._store, lane) for lane in (WATCH, TIMERS)]) <= 0
        busy |= await self._until_next_tick() <= 0
        for claim, lane, work in self._lanes:
            claimed, soonest = await self._store.write(claim, lane, 10)
            busy |= bool(claimed) or soonest <= 0
            for item, content in claimed:
                await asyncio.create_task(work(Lease(self._store, item, time.monotonic(), lambda: None), content))
        return busy

    async def work_until_crash(self, dies_now: Callable[[], Awaitable[bool]]) -> bool:
        """Work until `dies_now`, asked before each transaction, returns True.

        No transaction takes effect after that. Returns whether the crash happened.
        """
        transact, is_dead = self._store.transact, False

        async def unless_dead(work: Work[Any], session: str = "") -> Any:
            nonlocal is_dead
            if is_dead := is_dead or await dies_now():
                raise Fenced("the gateway has crashed")
            return await transact(work, session)

        self._store.transact = unless_dead  # type: ignore[method-assign]
        try:
            with suppress(Fenced):
                await self.work()
        finally:
            del self._store.transact
        return is_dead
