"""Previews a model's growing text, and limits the time spent on reading it."""

import asyncio
import time
from collections.abc import Callable
from contextvars import Context

from ..runtime.entry import Stop
from ..runtime.run import Run
from ..support.logs import log, trace

QUICK = 0.0005  # seconds of processor time; a longer reading is followed by a pause
PAUSE = 50  # times as long as the reading


class Throttle:
    """The longer one reading takes, the later the next is done. The newest text is shown even if no more follows."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._next = 0.0
        self._unread: Callable[[], str] | None = None
        self._catching_up: asyncio.Task[None] | None = None

    async def preview(self, read: Callable[[], str]) -> None:
        """Show what `read` returns, now or when the pause is over."""
        self._unread = read
        if time.monotonic() >= self._next:
            await self._show()
        elif self._catching_up is None:
            # In the handler's context, the task would be one of its strands.
            self._catching_up = asyncio.create_task(self._catch_up(), context=Context())

    def close(self) -> None:
        """Drop what is unread, since the text is finished."""
        if self._catching_up:
            self._catching_up.cancel()

    async def _show(self) -> None:
        read, self._unread, began = self._unread, None, time.thread_time()
        text = read() if read else ""
        if (took := time.thread_time() - began) > QUICK:
            self._next = time.monotonic() + PAUSE * took
        if text:
            await self._run.preview(text)

    async def _catch_up(self) -> None:
        try:
            while self._unread:
                await asyncio.sleep(self._next - time.monotonic())
                await self._show()
        except Stop:
            return  # the run has stopped, so no more is shown
        except Exception as error:
            log.warning("preview_failed", run=self._run.id, **trace(error))
        self._catching_up = None
