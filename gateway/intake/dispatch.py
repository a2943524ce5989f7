"""Takes the events of a long connection side by side, as webhooks are taken, but stores each chat's in order."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from aiohttp import ClientError

from ..channel.adapter import SHAPE_ERRORS
from ..channel.host import Acknowledge, ChatOf
from ..support.logs import log, trace

MAX_IN_FLIGHT = 256  # events that are not yet acknowledged; with more, the connection is not read


class PlaceInChat:
    """An event's place among those of its chat."""

    def __init__(self, previous: "PlaceInChat | None") -> None:
        self.taken: asyncio.Event = asyncio.Event()
        self._previous = previous.taken if previous else None

    async def take(self) -> None:
        """Wait until the previous event's writes have begun. The caller must begin its own before it next waits.

        Their commit is not waited for, so a burst shares commits: the store keeps the order in which writes begin.
        """
        if self._previous:
            await self._previous.wait()
        asyncio.get_running_loop().call_soon(self.taken.set)  # behind any tasks in which the caller writes


class Dispatcher:
    """It outlives each connection, so an event that was read is stored, and in order, even if its socket closes."""

    def __init__(self, channel: str, receive: Callable[[Any, PlaceInChat], Awaitable[bool]]) -> None:
        self._channel = channel
        self._receive = receive
        self._room = asyncio.Semaphore(MAX_IN_FLIGHT)
        self._latest: dict[str, PlaceInChat] = {}  # of each chat that has an event in flight
        self._tasks: set[asyncio.Task[None]] = set()

    async def dispatch(self, event: Any, acknowledge: Acknowledge, chat_of: ChatOf | None) -> None:
        await self._room.acquire()
        chat = ""
        with suppress(*SHAPE_ERRORS):  # `parse` will find it unreadable too
            chat = str(chat_of(event)) if chat_of else ""
        place = self._latest[chat] = PlaceInChat(self._latest.get(chat))

        def finish(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            self._room.release()
            if self._latest.get(chat) is place:
                del self._latest[chat]

        self._tasks.add(task := asyncio.create_task(self._handle(event, acknowledge, place)))
        task.add_done_callback(finish)

    async def _handle(self, event: Any, acknowledge: Acknowledge, place: PlaceInChat) -> None:
        try:
            stored = await self._receive(event, place)
            with suppress(ClientError, ConnectionError):  # the socket has closed, which its reader notices
                await acknowledge(stored)
        except Exception as error:
            log.error("ack_failed", channel=self._channel, **trace(error))
        await place.take()  # an event with nothing to store has not taken it yet

    async def cancel(self) -> None:
        """Give up the events in flight. They are not acknowledged, so their platform delivers them again."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
