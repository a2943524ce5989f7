"""Starts and stops the workers that run messages, and the upkeep."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from ..ledger import runs
from ..ledger.tx import Tx
from ..model.documents import Record, run_lane
from ..store.base import Store
from ..store.lease import Lease
from ..store.workers import WorkerPool, forever
from ..support.errors import Fenced
from ..support.logs import log
from . import upkeep
from .isolation import isolate_handlers
from .runner import Runner


class Runtime:
    def __init__(self, store: Store, runner: Runner) -> None:
        self._store = store
        self._runner = runner
        lanes = [*map(run_lane, store.rules.accounts)]
        self._workers = WorkerPool(store, lanes, runner.settings.concurrency, runs.claim, runner)

    def start(self) -> None:
        isolate_handlers()
        self._workers.start()
        loops: dict[str, Callable[[], Awaitable[None]]] = {
            loop.__name__: partial(loop, self._store)
            for loop in (upkeep.watch, upkeep.purge, upkeep.follow_clock, upkeep.watch_accounts)
        }
        loops |= {"descriptors": upkeep.watch_descriptors, "supervise": self._runner.supervise}
        self._loops = [asyncio.create_task(forever(name, loop)) for name, loop in loops.items()]

    async def stop_runs(self, grace: float) -> None:
        cut_short = await self._workers.stop(grace)
        with suppress(TimeoutError):  # what is not written now is recovered as after a crash
            async with asyncio.timeout(1):
                await asyncio.gather(*map(_recover, cut_short))

    async def close(self) -> None:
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
