"""A circuit breaker for one account's sends. Each reply in flight when a platform fails is in doubt, so few may be."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

from ..errors import Retry, Unknown
from ..logs import log

FIRST_SENDS = 4  # at once; each answer allows one more for a second
FIRST_PAUSE = 2
MAX_PAUSE = 30
PROBE_TIMEOUT = 10
PROBE_FOR = 300  # then a reply is tried anyway: the call that probes may be the only one that is down


def _pause(failures: int) -> float:
    return min(MAX_PAUSE, FIRST_PAUSE * 2.0 ** min(failures - 1, 10))


class Breaker:
    def __init__(self, account: str, probe: Callable[[], Awaitable[object]], most: int) -> None:
        """`probe` is a call to the platform that shows nothing to anyone."""
        self._account = account
        self._probe = probe
        self._answers: deque[float] = deque(maxlen=most)
        self._failures: Counter[str] = Counter()  # by session, since the platform last answered
        self._tripped_at = 0.0
        self._probing: asyncio.Task[None] | None = None

    @property
    def paused(self) -> bool:
        return self._probing is not None and not self._probing.done()

    def room(self, in_flight: Iterable[float]) -> int:
        """How many more sends may begin, given when those in flight began."""
        if self._failures:
            return int(not self.paused and not any(began > self._tripped_at for began in in_flight))
        lately = time.monotonic() - 1
        allowed = FIRST_SENDS + sum(at > lately for at in self._answers)
        return max(0, allowed - sum(began > lately for began in in_flight))  # a slow send holds up no other

    def answered(self, began: float) -> None:
        self._answers.append(time.monotonic())
        if self._failures and began > self._tripped_at:
            self._failures.clear()
            log.info("sending_resumed", channel=self._account)

    def trip(self, began: float, session: str, reason: str) -> float:
        """A send has ended in doubt. Returns how long its session's next reply should wait.

        A session that keeps failing may be the only one, so it lengthens its own wait and not the account's.
        """
        if began > self._tripped_at:
            self._tripped_at = time.monotonic()
            self._answers.clear()
            self._failures[session] += 1
            log.warning("sending_paused", channel=self._account, reason=reason)
            self._probing = asyncio.create_task(self._wait_for_platform())
        return _pause(self._failures[session] or 1)

    async def _wait_for_platform(self) -> None:
        failures = len(self._failures)
        while time.monotonic() - self._tripped_at < PROBE_FOR:
            await asyncio.sleep(_pause(failures))
            if await self._platform_answers():
                return
            failures += 1

    async def _platform_answers(self) -> bool:
        with suppress(Exception):  # a refusal is an answer too
            try:
                await asyncio.wait_for(self._probe(), PROBE_TIMEOUT)
            except (Retry, Unknown, TimeoutError):
                return False
        return True

    def close(self) -> None:
        if self._probing:
            self._probing.cancel()
