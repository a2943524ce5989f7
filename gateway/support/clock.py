"""The ledger's clock. It follows the wall clock, but accepts a sudden jump only after the jump has lasted."""

import asyncio
import time
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

SETTLE = 600  # seconds before a jump, or the time at start-up, is trusted
TOLERANCE = 1  # a smaller step is followed at once

# Unlike `time.monotonic`, these count the time that the machine was asleep.
elapsed = partial(time.clock_gettime, getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def utc_text(seconds: float) -> str:
    """A time as operators read it in reasons and notices: `2026-12-31 09:00:00 UTC`."""
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


class ClockReading(NamedTuple):
    now: float
    step: float = 0  # how far the wall clock is ahead of `now`
    uptime: float = float("inf")  # for how long this process has watched the clock

    def may_be_ahead(self, longest_doubt: float = SETTLE) -> bool:
        """Whether `now` may be too late: the process has just started, or the wall clock has since jumped back."""
        return self.uptime < min(SETTLE, longest_doubt) or self.step < 0


class Clock:
    def __init__(self) -> None:
        self._began = elapsed()
        self._offset = (-float("inf"), float("inf"))  # bounds on the wall time minus `elapsed()`
        self._stepped_at: float | None = None
        self.step = 0.0

    def trust(self) -> None:
        """Trust the time at start-up at once. A command does not run long enough to confirm it."""
        self._began = -float("inf")

    def read(self, wall: float, asked: float) -> ClockReading:
        """Turn a wall-clock time into a reading. `wall` was read between the `elapsed()` time `asked` and now."""
        answered = elapsed()
        least, most = wall - answered, wall - asked
        steady = least - TOLERANCE <= self._offset[1] and self._offset[0] <= most + TOLERANCE
        stepped_at = answered if self._stepped_at is None else self._stepped_at
        if steady or answered - stepped_at >= SETTLE:
            self._offset, self._stepped_at, now = (least, most), None, wall
        else:
            self._stepped_at, now = stepped_at, answered + self._offset[0]
        self.step = wall - now
        return ClockReading(now, wall - now, answered - self._began)

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def read_local(self) -> ClockReading:
        asked = elapsed()
        return self.read(time.time(), asked)
