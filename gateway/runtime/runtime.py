"""Starts and stops the workers that run messages, and the upkeep."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import chain

from ..ledger.inbox import runs
from ..ledger.tx import Tx
from ..model.documents import TIMERS, WATCH, Record, run_lane
from ..store.base import Store
from ..store.lease import Lease
from ..store.workers import WorkerPool, forever
from ..support.errors import Fenced
from ..support.logs import log
from . import upkeep
from .isolation import isolate_handlers
from .runner import Runner


class Runtime:
    def __init__(self, store: Store, runners: Mapping[Runner, list[str]]) -> None:
        """Give each runner its own pool of workers, for the accounts that it serves."""
        self._store = store
        self._runners = [*runners]
        self._pools = [
            WorkerPool(store, [*map(run_lane, accounts)], runner.settings.concurrency, runs.claim, runner)
            for runner, accounts in runners.items()
        ]

    def start(self) -> None:
        isolate_handlers()
        for pool in self._pools:
            pool.start()
        on_the_store = [upkeep.purge, upkeep.follow_clock, upkeep.watch_accounts, upkeep.follow_desk_settings]
        on_the_store += [runner.watch_for_cancellations for runner in self._runners]
        self._loops = [asyncio.create_task(forever(loop.__name__, partial(loop, self._store))) for loop in on_the_store]
        for lane in (WATCH, TIMERS):
            self._loops.append(asyncio.create_task(forever(lane, partial(upkeep.watch, self._store, lane))))
        for other in (upkeep.watch_descriptors, *(runner.supervise for runner in self._runners)):
            self._loops.append(asyncio.create_task(forever(other.__name__, other)))

    async def stop_runs(self, grace: float) -> None:
        """Give the runs `grace` seconds to end, and then recover those that had to be cut short."""
        cut_short = chain(*await asyncio.gather(*(pool.stop(grace) for pool in self._pools)))
        with suppress(TimeoutError):  # what is not written now is recovered as after a crash
            async with asyncio.timeout(1):
                await asyncio.gather(*map(_recover, cut_short))

    async def close(self) -> None:
        for task in self._loops:
            task.cancel()
        await asyncio.wait(self._loops)


async def _recover(lease: Lease[Record]) -> None:
    async def recover(tx: Tx) -> Record:
        record = await runs.require_lease(tx, lease.item)
        if record.substate == "pending":
            raise Fenced("an HTTP agent has the run, so it can go on without this process")
        await runs.recover(tx, record, crashed=False)
        return record

    with suppress(Fenced):
        record = await lease.write(recover)
        log.warning("run_ended", key=record.key, state=record.state, reason=record.reason)
