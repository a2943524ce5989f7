"""Limits what the chat page's anonymous visitors may cost one process.

Anyone can pose as many visitors, so the second half of each shared limit is reserved for visitors who use little.
"""

import asyncio
import math
import resource
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from aiohttp import web

from gateway import Host, Rejected

from .settings import WebSettings
from .words import WORDS

HOUR, DAY = 3600, 86400
MESSAGE_BYTES = 1000  # the least that a message counts for: its record takes as much
VISITOR_BYTES = 1_000_000  # an hour
VISITOR_BACKLOG = 50
VISITOR_STREAMS = 10

MAX_FILES = 5  # of one message
MAX_UPLOAD = 10_000_000  # the bytes of one message's files together
SMALL_UPLOAD = 1_000_000
VISITOR_FILE_BYTES = 50_000_000  # a day
UPLOADING_BYTES = 100_000_000  # that are held in memory at once
VISITOR_UPLOADS = 2  # at once
DOWNLOADS, VISITOR_DOWNLOADS = 200, 30  # at once; each holds a chunk of its file in memory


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
    def __init__(self, host: Host, settings: WebSettings) -> None:
        self._host = host
        self._max_streams = settings.page_streams
        self._max_backlog = settings.page_backlog
        self._newcomers = Bucket(settings.page_new_visitors, 60)
        self._text = Bucket(settings.page_text_mb * 1e6, HOUR)
        self._text_of: dict[str, Bucket] = {}
        self._files = Bucket(settings.page_files_mb * 1e6, DAY)
        self._files_of: dict[str, Bucket] = {}
        self.max_upload = int(min(MAX_UPLOAD, settings.max_attachment_mb * 2**20, self._files.size / 4))
        self._uploads: list[tuple[str, int]] = []  # the session and the size of each that is arriving
        self._downloads = Counter[str]()
        self._queued: dict[str, int] = {}  # by session; at least the true number, until it is counted again
        self._streams: dict[asyncio.Task[Any], tuple[str, web.Request]] = {}
        self._counted_at = self._pruned_at = self._logged_at = -math.inf

    def _refuse(self, limit: str, reason: str, seconds: float = 2) -> Rejected:
        """Build a 429. `reason` is a name in `WORDS`, so that the page can show it in the visitor's language."""
        if time.monotonic() - self._logged_at > 60:
            self._logged_at = time.monotonic()
            self._host.log.warning("page_limit", limit=limit)
        headers = {"Retry-After": str(math.ceil(seconds)), "Page-Limit": reason}
        return Rejected(f"{WORDS[reason][0]}; try again later", 429, headers)

    async def _has_written(self, session: str) -> bool:
        return session in self._text_of or bool(await self._host.sessions.recent(session, 1))

    async def admit(self, session: str, text: str, file_bytes: int = 0, *, skips_queue: bool = False) -> None:
        """Count a message that is about to be stored, or raise a 429.

        A command or an answer `skips_queue`. The backlog does not hold it back, and it may overdraw the text limits
        once, so that a visitor at a limit can still stop a run or answer its question.
        """
        known = await self._has_written(session)
        if sum(self._queued.values()) >= self._max_backlog / 2 or self._queued.get(session, 0) >= VISITOR_BACKLOG:
            await self._count_backlog()
        if not skips_queue:
            self._check_backlog(session)
        if not known and session not in self._text_of and (wait := self._newcomers.seconds_until(1)) > 0:
            raise self._refuse("page_new_visitors", "too_many_visitors", wait)
        size = max(MESSAGE_BYTES, len(text.encode(errors="replace")))
        own = self._text_of.get(session) or Bucket(VISITOR_BYTES, HOUR)
        needed = 0 if skips_queue else size
        if (wait := own.seconds_until(needed)) > 0:
            raise self._refuse("one visitor's text", "too_much_text", wait)
        modest = skips_queue or (size == MESSAGE_BYTES and own.level > 0.9 * own.size)
        if (wait := self._text.seconds_until(needed + (0 if modest else self._text.size / 2))) > 0:
            raise self._refuse("page_text_mb", "too_busy", wait)
        if file_bytes:
            self._files_of[session] = self._check_files(session, file_bytes)
            self._files_of[session].take(file_bytes)
            self._files.take(file_bytes)

        if not known and session not in self._text_of:
            self._newcomers.take(1)
        own.take(size)
        self._text.take(size)
        self._text_of[session] = own
        if not skips_queue:
            self._queued[session] = self._queued.get(session, 0) + 1
        self._prune()

    def _prune(self) -> None:
        if time.monotonic() - self._pruned_at > 60:
            self._pruned_at = time.monotonic()
            self._text_of = {name: bucket for name, bucket in self._text_of.items() if bucket.level < bucket.size}
            self._files_of = {name: bucket for name, bucket in self._files_of.items() if bucket.level < bucket.size}

    def _check_files(self, session: str, size: int) -> Bucket:
        """Raise a 429 unless the store has room for this many bytes of files. Returns the visitor's bucket."""
        own = self._files_of.get(session) or Bucket(VISITOR_FILE_BYTES, DAY)
        if (wait := own.seconds_until(size)) > 0:
            raise self._refuse("one visitor's files", "own_files", wait)
        modest = own.size - own.level + size <= SMALL_UPLOAD
        if (wait := self._files.seconds_until(size + (0 if modest else self._files.size / 2))) > 0:
            raise self._refuse("page_files_mb", "page_files", wait)
        return own

    @contextmanager
    def upload(self, session: str, size: int) -> Iterator[None]:
        """Count a body with files for as long as it is in memory, or raise a 429.

        A bad form counts as its visitor's files, though nothing is stored. Only that can overdraw their limit.
        """
        if (own := self._files_of.get(session)) and (wait := own.seconds_until(0)) > 0:
            raise self._refuse("one visitor's files", "own_files", wait)
        if sum(owner == session for owner, _ in self._uploads) >= VISITOR_UPLOADS:
            raise self._refuse("one visitor's uploads", "too_busy")
        upload = session, max(size, SMALL_UPLOAD)
        if sum(held for _, held in self._uploads) + upload[1] > UPLOADING_BYTES / (1 if size <= SMALL_UPLOAD else 2):
            raise self._refuse("uploads at once", "too_busy")
        self._uploads.append(upload)
        try:
            yield
        except Rejected as rejection:
            if rejection.status in (400, 413):
                self._files_of.setdefault(session, Bucket(VISITOR_FILE_BYTES, DAY)).take(size)
                self._prune()
            raise
        finally:
            self._uploads.remove(upload)

    @contextmanager
    def download(self, session: str) -> Iterator[None]:
        """Count a file that is being served, or raise a 429."""
        own = self._downloads[session]
        if own >= VISITOR_DOWNLOADS or self._downloads.total() >= DOWNLOADS / (1 if own < 2 else 2):
            raise self._refuse("downloads at once", "too_busy")
        self._downloads[session] += 1
        try:
            yield
        finally:
            self._downloads -= Counter([session])

    def _check_backlog(self, session: str) -> None:
        own = self._queued.get(session, 0)
        if own >= VISITOR_BACKLOG:
            raise self._refuse("one visitor's backlog", "own_backlog")
        if sum(self._queued.values()) >= self._max_backlog / (2 if own else 1):
            raise self._refuse("page_backlog", "page_backlog")

    async def _count_backlog(self) -> None:
        if time.monotonic() - self._counted_at < len(self._queued) / 500:  # a flood must not keep the store counting
            return
        self._counted_at, before = time.monotonic(), dict(self._queued)
        for session, count in zip(before, await self._host.sessions.queued([*before]), strict=True):
            if left := max(0, self._queued.pop(session, 0) - before[session]) + count:
                self._queued[session] = left

    def _count_streams(self, session: str) -> int:
        """Count this visitor's streams, after ending every stream whose reader has disconnected."""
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
            raise self._refuse("one visitor's streams", "too_many_tabs")
        if len(self._streams) >= most / (1 if known and own < 2 else 2):
            raise self._refuse("page_streams", "too_busy")
        task = asyncio.current_task()
        assert task
        self._streams[task] = session, request
        try:
            yield
        finally:
            self._streams.pop(task, None)
