from collections import Counter
from datetime import date, datetime, timedelta
from itertools import pairwise, takewhile
from zoneinfo import ZoneInfo

import pytest

from gateway.model.timetable import Timetable, next_due

ZONES = [ZoneInfo(name) for name in ("America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago")]


def a_year(cron, zone):
    start, end = (datetime(year, 1, 1, tzinfo=zone).timestamp() - 1 for year in (2027, 2028))
    return start, [*takewhile(lambda at: at < end, Timetable(cron, zone).after(start))]


@pytest.mark.parametrize("zone", ZONES, ids=str)
@pytest.mark.parametrize(("hour", "minute"), [(0, 0), (1, 30), (1, 45), (2, 15), (2, 30), (9, 0), (23, 30)])
def test_a_daily_tick_comes_once_on_each_day_of_a_year_however_often_it_is_asked_for(zone, hour, minute):
    timetable = Timetable(f"{minute} {hour} * * *", zone)
    covered, ticks = a_year(timetable.cron, zone)
    times = [datetime.fromtimestamp(at, zone) for at in ticks]
    assert [time.date() for time in times] == [date(2027, 1, 1) + timedelta(day) for day in range(365)]
    assert Counter((time.hour, time.minute) for time in times)[hour, minute] >= 364  # one may be skipped on the wall
    ran = []
    for now in (at + delay for at in ticks for delay in (-1, 0.1, 1800, 3600, 5400)):
        if due := next_due(timetable, covered, now, 3600, []):
            covered = due.until
            ran.append((due.first, due.missed))
    assert ran == [(at, 0) for at in ticks]


@pytest.mark.parametrize("zone", ZONES, ids=str)
def test_a_frequent_tick_keeps_its_pace(zone):
    assert {later - earlier for earlier, later in pairwise(a_year("*/30 * * * *", zone)[1])} == {1800}


@pytest.mark.parametrize("zone", ZONES, ids=str)
@pytest.mark.parametrize(("cron", "a_day"), [("0 */2 * * *", 12), ("0 */6 * * *", 4), ("*/45 1 * * *", 2)])
def test_a_step_in_a_field_neither_drops_nor_doubles_a_tick(zone, cron, a_day):
    assert len(a_year(cron, zone)[1]) == 365 * a_day
