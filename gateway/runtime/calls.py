"""Tracks the calls that a handler makes on its `run`, to limit them and to wait for them when the handler ends."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine
from functools import cached_property
from typing import Any, TypeVar

from ..model.documents import Record
from ..store.base import Work
from ..store.lease import Lease
from ..support.errors import Fenced
from ..support.logs import log
from .entry import Entry, Stop
from .journal import Journal
from .once import ActionCall
from .preview import Preview
from .strands import Strands
from .threads import has_loop

T = TypeVar("T")

MAX_CALLS = 20_000  # in one entry
ACTIONS_AT_ONCE = 100
NOT_AWAITED = "run.once does nothing unless it is awaited; in a synchronous function, call run.once_sync"


class RunCalls:
    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.strands = Strands()
        self.journal: Journal | None = None  # most entries need none
        self._loop = asyncio.get_running_loop()
        self._made = 0
        self._stops = 0
        self.actions_called = 0
        self.ended = self._reported = False
        self._open = 0
        self._idle: asyncio.Future[None] | None = None
        self.unawaited: set[object] = set()  # calls of `once` that a thread has made and not yet awaited
        self.preview: Preview | None = None
        self.actions: dict[asyncio.Task[object], ActionCall] = {}

    @cached_property
    def action_slots(self) -> dict[int, asyncio.Semaphore]:
        """Limits on concurrent actions, by depth of nesting.

        With one limit, an inner action could wait for its outer one.
        """
        return defaultdict(lambda: asyncio.Semaphore(ACTIONS_AT_ONCE))

    @cached_property
    def reply_lock(self) -> asyncio.Lock:
        """Makes replies be stored one by one, so that they keep their order and do not delay acks."""
        return asyncio.Lock()

    def check(self) -> None:
        """Count a call, and raise if it may not be made."""
        self.entry.check()
        self._made += 1
        if self._made > MAX_CALLS:
            raise ValueError(f"a run makes at most {MAX_CALLS:,} calls on run in one entry")

    async def make(self, call: Coroutine[Any, Any, T]) -> T:
        """Await one call of the handler on the gateway's event loop.

        This always yields to the loop before it raises. Otherwise a handler that catches the error and retries in a
        loop would block the gateway for ever.
        """
        if asyncio.get_running_loop() is not self._loop:  # as from `asyncio.run` in a thread
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self.make(call), self._loop))
        self._open += 1
        try:
            try:
                return await call
            finally:
                self._open -= 1
                if self._idle and not self._open and not self._idle.done():
                    self._idle.set_result(None)
        except Stop:
            self._stops += 1
            if self.ended and not self._reported:
                self._reported = True
                log.warning("call_after_run", advice="nothing was done; await such work before the handler returns")
            await asyncio.sleep(min(1, (self._stops - 1) / 100))
            raise
        except Exception:
            await asyncio.sleep(0)
            raise

    def make_from_thread(self, call: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if has_loop() and asyncio.get_running_loop() is self._loop:
            raise RuntimeError("this would block the event loop; in an async function, await run.once or run.read")
        return asyncio.run_coroutine_threadsafe(self.make(call()), self._loop).result()

    async def write(self, lease: Lease[Record], work: Work[T]) -> T:
        self.entry.check()
        try:
            return await lease.write(work)
        except Fenced:
            raise self.entry.stop() from None

    async def end_preview(self) -> None:
        if self.preview:
            await self.preview.end()

    def add(self, action: ActionCall) -> None:
        self.actions[action.task] = action
        action.task.add_done_callback(self._remove)

    def _remove(self, task: asyncio.Task[object]) -> None:
        self.actions_called += self.actions.pop(task).called
        if not task.cancelled():
            task.exception()  # the action log has it, so asyncio need not report it

    @property
    def are_under_way(self) -> bool:
        return bool(self._open or self.actions)

    async def actions_finished(self) -> None:
        while self.actions:
            await asyncio.wait(self.actions)

    async def finished(self) -> None:
        """Wait for the calls that the handler started and did not await."""
        while self.are_under_way:
            await self.actions_finished()
            if self._open:
                self._idle = asyncio.get_running_loop().create_future()
                await self._idle
