"""Starts and stops everything that works in the background."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from ..channel import Channel
from ..errors import Fenced
from ..ledger import outbox, runs
from ..logs import log
from ..metrics import Metrics
from ..store.base import Store
from ..store.model import RUN, Record, send_lane
from ..store.tx import Tx
from . import sender, upkeep
from .breaker import Breaker
from .isolation import isolate_handlers
from .pump import Lease, Pump, forever
from .runner import Runner

DRAIN = 1  # seconds in which to begin the replies of the runs that ended during a stop
LAST_SENDS = 4  # the least that sends get to finish; one that is cut off becomes unknown


class Dispatcher:
    def __init__(self, store: Store, runner: Runner, channels: Mapping[str, Channel], metrics: Metrics) -> None:
        self._store = store
        self._runner = runner
        self._runs = Pump(store, RUN, runner.settings.concurrency, runs.claim, runner)
        self._breakers = {id: Breaker(id, c.adapter.check, sender.CONCURRENCY) for id, c in channels.items()}
        self._senders = [
            Pump(
                store,
                send_lane(id),
                sender.CONCURRENCY,
                partial(outbox.claim, channel=id),
                sender.Sender(channel, self._breakers[id], metrics),
                self._breakers[id].room,
            )
            for id, channel in channels.items()
        ]

    def start(self) -> None:
        isolate_handlers()
        self._runs.start()
        for pump in self._senders:
            pump.start()
        self._loops = [
            asyncio.create_task(forever(loop.__name__, partial(loop, self._store)))
            for loop in (upkeep.watch, upkeep.purge, upkeep.follow_clock, upkeep.fail_orphans)
        ]
        self._loops.append(asyncio.create_task(forever("descriptors", upkeep.watch_descriptors)))
        self._loops.append(asyncio.create_task(forever("supervise", self._runner.supervise)))

    async def stop(self, grace: float) -> None:
        deadline = time.monotonic() + grace
        cut_short = await self._runs.stop(grace)
        with suppress(TimeoutError):  # what is not written now is recovered as after a crash
            async with asyncio.timeout(1):
                await asyncio.gather(*map(_recover, cut_short))
        left = max(LAST_SENDS, deadline - time.monotonic())
        await asyncio.gather(*(pump.stop(left, drain=DRAIN) for pump in self._senders))
        for breaker in self._breakers.values():
            breaker.close()
        for task in self._loops:
            task.cancel()
        await asyncio.wait(self._loops)


async def _recover(lease: Lease[Record]) -> None:
    async def recover(tx: Tx) -> Record:
        record = await runs.held(tx, lease.item)
        await runs.recover(tx, record, crashed=False)
        return record

    with suppress(Fenced):
        record = await lease.write(recover)
        log.warning("run_ended", key=record.key, state=record.state, reason=record.reason)
