"""Keeps a server that hangs on its calls from holding all of an agent's workers."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ...remote import Unreachable

PATIENCE = 1  # seconds for which a message holds its worker while it waits for a seat


class Seats:
    """The messages that are using one server. A message needs one seat, however many calls it makes at once."""

    def __init__(self, server: str, count: int) -> None:
        self._server, self._count = server, count
        self._calls: Counter[int] = Counter()  # by their messages' numbers
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def taken_by(self, record_id: int) -> AsyncIterator[None]:
        """Raises `Unreachable` if no seat comes free, so that the message waits in its queue instead."""
        try:
            async with asyncio.timeout(PATIENCE):
                while record_id not in self._calls and len(self._calls) >= self._count:
                    self._freed.clear()
                    await self._freed.wait()
        except TimeoutError:
            raise Unreachable(f"the MCP server {self._server} has yet to answer {self._count} message(s)") from None
        self._calls[record_id] += 1
        try:
            yield
        finally:
            self._calls -= Counter([record_id])
            self._freed.set()
