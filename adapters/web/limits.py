"""What anonymous visitors may cost one process.

Anyone can make new visitors, so the second half of each shared limit is kept for those who ask for little.
"""

import asyncio
import math
import resource
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web

from gateway import Host, Rejected

HOUR = 3600
MESSAGE_BYTES = 1000  # the least that a message counts for: its record takes as much
VISITOR_BYTES = 1_000_000  # an hour
VISITOR_BACKLOG = 50
VISITOR_STREAMS = 10


class Bucket:
    """A token bucket."""

    def __init__(self, size: float, seconds: float) -> None:
        self.size = size
        self._rate = size / seconds
        self._full_at = 0.0

    @property
    def level(self) -> float:
        return self.size - max(0, self._full_at - time.monotonic()) * self._rate

    def seconds_until(self, level: float) -> float:
        return (level - self.level) / self._rate

    def take(self, amount: float) -> None:
        self._full_at = max(self._full_at, time.monotonic()) + amount / self._rate


class Limits:
    def __init__(self, host: Host, *, streams: int, new_visitors: int, backlog: int, megabytes: float) -> None:
        self._host = host
        self._max_streams = streams
        self._max_backlog = backlog
        self._newcomers = Bucket(new_visitors, 60)
        self._text = Bucket(megabytes * 1e6, HOUR)
        self._text_of: dict[str, Bucket] = {}
        self._queued: dict[str, int] = {}  # by session; at least the true number, until it is counted again
        self._streams: dict[asyncio.Task[Any], tuple[str, web.Request]] = {}
        self._counted_at = self._pruned_at = self._logged_at = -math.inf

    def _refuse(self, limit: str, reason: str, seconds: float = 2) -> Rejected:
        if time.monotonic() - self._logged_at > 60:
            self._logged_at = time.monotonic()
            self._host.log.warning("page_limit", limit=limit)
        return Rejected(f"{reason}; try again later", 429, {"Retry-After": str(math.ceil(seconds))})

    async def _has_written(self, session: str) -> bool:
        return session in self._text_of or bool(await self._host.sessions.recent(session, 1))

    async def admit(self, session: str, text: str) -> None:
        """Count a message that is about to be stored, or raise a 429."""
        known = await self._has_written(session)
        if sum(self._queued.values()) >= self._max_backlog / 2 or self._queued.get(session, 0) >= VISITOR_BACKLOG:
            await self._count_backlog()
        self._check_backlog(session)
        if not known and session not in self._text_of and (wait := self._newcomers.seconds_until(1)) > 0:
            raise self._refuse("page_new_visitors", "this chat has too many new visitors", wait)
        size = max(MESSAGE_BYTES, len(text.encode(errors="replace")))
        own = self._text_of.get(session) or Bucket(VISITOR_BYTES, HOUR)
        if (wait := own.seconds_until(size)) > 0:
            raise self._refuse("one visitor's text", "you have written too much", wait)
        modest = size == MESSAGE_BYTES and own.level > 0.9 * own.size
        if (wait := self._text.seconds_until(size + (0 if modest else self._text.size / 2))) > 0:
            raise self._refuse("page_text_mb", "this chat is too busy", wait)

        if not known and session not in self._text_of:
            self._newcomers.take(1)
        own.take(size)
        self._text.take(size)
        self._text_of[session] = own
        self._queued[session] = self._queued.get(session, 0) + 1
        if time.monotonic() - self._pruned_at > 60:
            self._pruned_at = time.monotonic()
            self._text_of = {name: bucket for name, bucket in self._text_of.items() if bucket.level < bucket.size}

    def _check_backlog(self, session: str) -> None:
        own = self._queued.get(session, 0)
        if own >= VISITOR_BACKLOG:
            raise self._refuse("one visitor's backlog", "too many of your messages are waiting")
        if sum(self._queued.values()) >= self._max_backlog / (2 if own else 1):
            raise self._refuse("page_backlog", "too many messages are waiting")

    async def _count_backlog(self) -> None:
        if time.monotonic() - self._counted_at < len(self._queued) / 500:  # a flood must not keep the store counting
            return
        self._counted_at, before = time.monotonic(), dict(self._queued)
        for session, count in zip(before, await self._host.sessions.queued([*before]), strict=True):
            if left := max(0, self._queued.pop(session, 0) - before[session]) + count:
                self._queued[session] = left

    def _count_streams(self, session: str) -> int:
        """This visitor's. It also ends all whose reader has gone, which would notice only at their next write."""
        for task, (_, request) in [*self._streams.items()]:
            if request.transport is None:
                task.cancel()
                del self._streams[task]
        return sum(owner == session for owner, _ in self._streams.values())

    @asynccontextmanager
    async def stream(self, request: web.Request, session: str) -> AsyncIterator[None]:
        """Count a response that can stay open, or raise a 429."""
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        most = self._max_streams if descriptors < 0 else min(self._max_streams, descriptors // 2)
        known, own = await self._has_written(session), self._count_streams(session)
        if own >= VISITOR_STREAMS:
            raise self._refuse("one visitor's streams", "this chat is open in too many tabs")
        if len(self._streams) >= most / (1 if known and own < 2 else 2):
            raise self._refuse("page_streams", "this chat is open in too many places")
        task = asyncio.current_task()
        assert task
        self._streams[task] = session, request
        try:
            yield
        finally:
            self._streams.pop(task, None)
