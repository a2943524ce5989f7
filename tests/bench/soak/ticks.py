"""Schedules that tick every minute. Each tick has an effect, and posts its name in a group."""

import math
from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise

from .findings import Findings, doubled
from .handlers import noted
from .whatsapp import address

GROUP, SCHEDULES = "reports", [f"s{number}" for number in range(10)]


def name_of(channel, minute):
    return f"{channel} {datetime.fromtimestamp(minute * 60, UTC):%Y-%m-%dT%H:%M:%SZ}"


def ticks_in(rows):
    return {f"{row['channel']} {row['key'].rpartition('|')[2].removeprefix('missed ')}" for row in rows}


class Ticks:
    def __init__(self):
        self._posts = Counter()

    @property
    def accounts(self):
        return {name: {"cron": "* * * * *", "text": name, "to": address(GROUP), "agent": "ticks"} for name in SCHEDULES}

    def see(self, shown):
        self._posts[shown.text] += 1

    def count(self, folder, listed, began, ended):
        """Every tick between those two times is due."""
        minutes = range(math.ceil(began / 60), math.floor(ended / 60) + 1)
        due = {name_of(f"schedule/{name}", minute) for name in SCHEDULES for minute in minutes}
        runs, effects = noted(folder, "ticks"), noted(folder, "reports")
        skipped, held = ticks_in(listed.ignored) & due, ticks_in(listed.held)
        gaps = ticks_in(row for row in listed.held if row["state"] == "stale")
        for name in SCHEDULES:  # one held message stands for all the ticks of a gap
            for earlier, later in pairwise(name_of(f"schedule/{name}", minute) for minute in minutes):
                if earlier in gaps and later not in runs:
                    gaps.add(later)
        expected, in_doubt = due - skipped - held - gaps, {row["text"] for row in listed.replies}
        counts = {"ticks due": len(due), "ticks run": len(due & runs.keys()), "ticks listed as skipped": len(skipped)}
        wrong = {
            "ticks doubled": doubled(runs) | doubled(effects) | doubled(self._posts),
            "ticks neither run nor listed": expected - effects.keys(),
            "ticks neither posted nor listed": expected - self._posts.keys() - in_doubt,
        }
        return Findings(counts, wrong)
