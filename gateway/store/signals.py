"""Wakes whoever waits for a change in the store. A topic is a lane, a session or an action's id."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class Bell(asyncio.Event):
    async def rung(self, within: float) -> None:
        """Return when the bell has rung since the last call, or after `within` seconds."""
        if not self.is_set():
            timer = asyncio.get_running_loop().call_later(max(within, 0.005), self.set)
            try:
                await self.wait()
            finally:
                timer.cancel()
        self.clear()


class Signals:
    def __init__(self) -> None:
        self._bells: dict[str, set[Bell]] = {}

    @contextmanager
    def watch(self, topic: str) -> Iterator[Bell]:
        """Start watching before reading, and no change is missed."""
        bell = Bell()
        bells = self._bells.setdefault(topic, set())
        bells.add(bell)
        try:
            yield bell
        finally:
            bells.discard(bell)
            if not bells:
                del self._bells[topic]

    def announce(self, topics: Iterable[str]) -> None:
        for topic in self._bells.keys() & topics:
            for bell in self._bells[topic]:
                bell.set()

    def announce_all(self) -> None:
        self.announce(list(self._bells))
