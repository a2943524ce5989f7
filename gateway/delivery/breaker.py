"""Pauses an account's sends when its platform fails.

Every reply in flight at a failure may or may not have arrived, so the breaker also keeps their number small.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Iterable

from ..support.logs import log
from .probe import Probe, find_out, is_set_within

FIRST_SENDS = 4  # unanswered sends allowed at once; each answer in the last second allows one more
TRICKLE = 3  # seconds; while no send is answered, one more begins this often
FIRST_PAUSE = 2
BRIEF_PAUSE = 0.1  # if the last pause, within a minute, proved needless: the platform fails only some sends
MAX_PAUSE = 30
MAX_SUSPECTS = 10_000
PROBE_FOR = 300  # then a reply is tried anyway: the call that probes may be the only one that is down


def _pause(failures: int) -> float:
    return min(MAX_PAUSE, FIRST_PAUSE * 2.0 ** min(failures - 1, 10))


class Breaker:
    def __init__(self, account: str, probe: Probe, most: int) -> None:
        self.account = account
        self._probe = probe
        self._answers: deque[float] = deque(maxlen=most)
        self._last_answered = 0.0  # when the newest answered send began
        self._failed: set[str] = set()  # the sessions whose sends have failed in this outage
        self._suspects: Counter[str] = Counter()  # each session's failures since its own last answer
        self._tripped_at = self._flaky_until = 0.0
        self._probes = 0  # in the latest pause
        self._probing: asyncio.Task[None] | None = None
        self._probe_now = asyncio.Event()
        self.failing = asyncio.Event()  # set from the start of a pause until a send is answered
        self.cause = ""  # of the latest pause

    @property
    def paused(self) -> bool:
        return self._probing is not None and not self._probing.done()

    def room(self, in_flight: Iterable[float]) -> int:
        """How many more sends may begin, given when those in flight began."""
        if self._failed:
            return int(not self.paused and not any(began > self._tripped_at for began in in_flight))
        now, unanswered = time.monotonic(), [began for began in in_flight if began > self._last_answered]
        allowed = FIRST_SENDS + sum(at > now - 1 for at in self._answers)
        return max(allowed - len(unanswered), int(now - max(unanswered, default=now) > TRICKLE))

    def answered(self, began: float, session: str) -> None:
        """Note that the platform has answered a send, which ends a pause that began before that send."""
        self._answers.append(time.monotonic())
        self._last_answered = max(self._last_answered, began)
        self._suspects.pop(session, None)
        if self._failed and began > self._tripped_at:
            if len(self._failed) == 1 and self._probes == 1:
                self._flaky_until = time.monotonic() + 60
            self._failed.clear()
            self.failing.clear()
            log.info("sending_resumed", channel=self.account)

    def trip(self, began: float, session: str, reason: str) -> float:
        """Note a send whose outcome is unknown, and return how long its session's next reply should wait.

        This pauses the whole account, unless the same session keeps failing while others succeed. Then only that
        session waits longer.
        """
        fails_alone = session in self._suspects and not self._failed
        if len(self._suspects) >= MAX_SUSPECTS:
            self._suspects.clear()
        self._suspects[session] += 1
        if began > self._tripped_at and not fails_alone:
            self._tripped_at = time.monotonic()
            self._answers.clear()
            self._failed.add(session)
            self.cause = reason
            self.failing.set()
            log.warning("sending_paused", channel=self.account, reason=reason)
            self._probing = asyncio.create_task(self._wait_for_platform())
        return _pause(self._suspects[session])

    def probe_now(self) -> None:
        self._probe_now.set()

    async def _wait_for_platform(self) -> None:
        self._probes = 0
        while time.monotonic() - self._tripped_at < PROBE_FOR:
            failures = len(self._failed) + self._probes
            spared = 2 if time.monotonic() < self._flaky_until else 0
            pause = _pause(failures - spared) if failures > spared else BRIEF_PAUSE
            self._probe_now.clear()
            await is_set_within(self._probe_now, pause)
            self._probes += 1
            if (await find_out(self._probe)).is_up:
                return

    def close(self) -> None:
        if self._probing:
            self._probing.cancel()
