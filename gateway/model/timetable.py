"""When a schedule's ticks are planned, and which of them are due. No I/O."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice, takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim

MOST_COUNTED = 1000  # missed ticks of one gap
Span = tuple[float, float]


def instant(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"


class Timetable(NamedTuple):
    cron: str
    zone: ZoneInfo

    def __str__(self) -> str:
        return f"{self.cron} {self.zone}"

    def in_words(self) -> str:
        return f"{CronSim(self.cron, datetime.now(self.zone)).explain()} ({self.zone})"

    def after(self, start: float, skipping: Sequence[Span] = ()) -> Iterator[float]:
        """The planned times after `start`, in Unix seconds, except those within the spans."""
        minute, hour, days = self.cron.split(maxsplit=2)
        if hour != "*":  # cronsim lets daylight saving drop or double a time whose minute or hour starts with a star
            minute, hour = minute.replace("*", "0-59"), hour.replace("*", "0-23")
        for planned in CronSim(f"{minute} {hour} {days}", datetime.fromtimestamp(start, self.zone)):
            # In the hour that daylight saving repeats, the next time on the wall may be a past one.
            if (at := planned.timestamp()) > start:
                start = at
                if not any(first <= at <= last for first, last in skipping):
                    yield at


class Due(NamedTuple):
    """One tick to run, or else one gap of missed ticks."""

    first: float
    until: float  # it accounts for all ticks up to this time
    missed: int = 0


def next_due(timetable: Timetable, covered: float, now: float, late: float, offered: Sequence[Span]) -> Due | None:
    """What is due first after `covered`. Only the latest tick runs, and only if it is at most `late` seconds old."""
    in_time = [*takewhile(lambda at: at <= now, timetable.after(max(covered, now - late), offered))]
    before = takewhile(lambda at: at < in_time[-1] if in_time else at <= now, timetable.after(covered, offered))
    if missed := [*islice(before, MOST_COUNTED)]:
        return Due(missed[0], in_time[-1] - 1 if in_time else now, len(missed))
    return Due(in_time[-1], in_time[-1]) if in_time else None
