"""Ticks, with a clock that the test moves, and then with real processes."""

import asyncio
import random
import time
from collections import Counter

import pytest

from gateway.admin import health
from gateway.intake.schedule import Ticker
from gateway.model.documents import Conversation
from tests.support import child
from tests.support.waiting import until

HOUR = 3600
START = 1_800_000_000  # a whole hour: 2027-01-15 08:00 UTC


def hourly(**more):
    settings = {"cron": "0 * * * *", "timezone": "UTC", "text": "Sum up.", "to": "chat/main:chat:ops", "late": "10m"}
    return {"schedule": {"sum": settings | more}}


async def echo(message, run):
    return f"{message.id} {message.text}"


async def at(bot, seconds):
    bot.clock.now, before = START + seconds, len(bot.texts)
    await bot.work()
    return [text[11:16] for text in bot.texts[before:]]


@pytest.mark.every_store
async def test_a_tick_runs_once_and_not_for_times_before_its_schedule(world):
    bot = await world(echo, channels=hourly(ttl=1), history="1s")
    assert [await at(bot, seconds) for seconds in (1, HOUR - 1, HOUR, HOUR + 1)] == [[], [], ["09:00"], []]
    assert bot.texts == ["2027-01-15T09:00:00Z Sum up."]
    await bot.purge(60)
    assert (await bot.messages(), await at(bot, HOUR + 120), await at(bot, 2 * HOUR)) == ([], [], ["10:00"])


@pytest.mark.parametrize(("back", "ran", "missed"), [(300, ["12:00"], "3 ticks"), (900, [], "4 ticks")])
async def test_after_downtime_only_the_latest_tick_runs_and_the_gap_needs_a_person(world, back, ran, missed):
    bot = await world(echo, channels=hourly())
    assert [*await at(bot, 4 * HOUR + back), *await at(bot, 4 * HOUR + back + 60)] == ran
    (gap,) = await bot.messages(needs_person=True)
    assert gap["reason"].startswith(f"missed {missed} from 2027-01-15 09:00:00 UTC")
    assert await at(bot, 5 * HOUR) == ["13:00"] and (await bot.retry())[0].endswith("Sum up.")


async def health_of(bot):
    """Whether the schedule is healthy, and whether it is stuck."""
    (account,) = [one for one in await health.accounts(bot.store) if one["id"] == "schedule/sum"]
    return account["healthy"], bool(account["since"])


@pytest.mark.every_store
async def test_a_schedule_is_not_healthy_after_a_failed_tick_or_while_it_skips_them(world):
    async def handle(message, run):
        if "T09" in message.id:
            raise ValueError("no report")
        if "T11" in message.id:
            await run.sleep("90m")

    bot, seen = await world(handle, channels=hourly()), []
    for hours in 0.5, 1, 2, 3, 4, 4.6:
        await at(bot, hours * HOUR)
        seen.append(await health_of(bot))
    good, failing, stuck = (True, False), (False, False), (False, True)
    assert seen == [good, failing, good, good, stuck, good]


async def test_what_a_tick_has_told_a_person_is_erased_from_the_schedules_history(world):
    async def handle(message, run):
        return "Your salary is 7."

    bot = await world(handle, channels=hourly(to="chat/main:user:ada"))
    await at(bot, HOUR)
    await bot.erase("ada")
    assert "salary" not in str([one async for one in bot.store.every(Conversation)]) and "salary" in bot.texts[0]


async def test_a_tick_behind_an_unfinished_one_is_skipped(world):
    async def ask(message, run):
        await run.approve("Restart?", by="ada", timeout="90m")

    bot = await world(ask, channels=hourly())
    for seconds in (HOUR, 2 * HOUR, 2.6 * HOUR, 3 * HOUR):
        await at(bot, seconds)
    assert await bot.states() == ["done", "ignored", "waiting"]
    assert (await bot.messages())[1]["reason"].startswith("skipped")


async def test_a_restored_store_runs_no_tick_that_may_have_run(world):
    bot = await world(echo, channels=hourly())
    bot.clock.now = START + HOUR + 60
    await bot.restore()
    assert (await at(bot, HOUR + 90), await at(bot, 2 * HOUR), await bot.states()) == ([], ["10:00"], ["stale", "done"])


@pytest.mark.parametrize("seed", range(10))
async def test_no_jump_of_the_clock_doubles_a_tick_or_silences_the_schedule(world, seed):
    bot, choose, hours = await world(echo, channels=hourly(ttl=1)), random.Random(seed), 0
    for _ in range(25):
        hours += choose.choice([1, 1, 1, 1, -1, -2, 5, 9000, -9000])
        await at(bot, hours * HOUR + 5)
    assert max(Counter(bot.texts).values()) == 1
    await at(bot, 10**9 // HOUR * HOUR - 60)
    await at(bot, 500 * HOUR - 60)
    assert await at(bot, 500 * HOUR) == ["04:00"]


async def test_a_changed_schedule_counts_from_its_start(world):
    async with await world(echo, channels=hourly(cron="0 0 * * *")) as bot:
        pass
    bot = await world(echo, channels=hourly(cron="59 7 * * *"))
    assert (await at(bot, 1), await bot.states(), await at(bot, 24 * HOUR - 60)) == ([], [], ["07:59"])


async def start_another(bot, cron):
    """Start the ticker of a replica whose `cron` differs."""
    own = bot.gateway.tickers["schedule/sum"]
    other = Ticker(bot.gateway.intakes[own.channel], bot.store, own.timetable.zone)
    other.timetable = own.timetable._replace(cron=cron)
    await other.begin()
    return other


async def test_a_change_does_not_hide_the_ticks_that_were_missed_before_it(world):
    bot = await world(echo, channels=hourly())
    bot.clock.now = START + 5 * HOUR + 3
    await start_another(bot, "0,30 * * * *")
    (gap,) = await bot.messages(needs_person=True)
    assert gap["reason"].startswith("missed 5 ticks from 2027-01-15 09:00:00 UTC")


@pytest.mark.every_store
async def test_a_later_replicas_timetable_counts_only_while_it_is_served(world):
    bot = await world(echo, channels=hourly())
    bot.clock.now = START + HOUR - 200
    other = await start_another(bot, "0 9 1 * *")
    for seconds in range(HOUR - 200, HOUR + 200, 20):
        assert await at(bot, seconds) == []
        await other.offer_due()
    assert (await at(bot, 2 * HOUR), await bot.states()) == (["10:00"], ["done"])


def every_minute(server, fake, **more):
    settings = {"cron": "* * * * *", "text": "Tick.", "to": fake.address(), **more}
    server.config["channels"]["schedule"] = {"minute": settings}
    return server


@pytest.mark.parametrize("new_store", ["postgres", "redis"], indirect=True)
@pytest.mark.exhaustive
@pytest.mark.long
async def test_replicas_run_a_tick_once(configure, fakes):
    first = every_minute(configure(agent={"type": "echo"}), fakes.feishu)
    others = [every_minute(configure(agent={"type": "echo"}, **first.store), fakes.feishu) for _ in range(2)]
    for server in (first, *others):
        await server.start()
    await until(lambda: fakes.feishu.shown, 90)
    await asyncio.gather(first.crash(), others[0].crash())
    await first.quiet()
    ticks = await first.messages()
    assert fakes.feishu.shown == ["Tick."] * len(ticks) and len({tick["key"] for tick in ticks}) == len(ticks)


async def test_an_operator_runs_a_tick_now_and_a_second_click_runs_none(configure, fakes):
    server = every_minute(configure(agent={"type": "echo"}), fakes.feishu, cron="0 0 29 2 *", timezone="Asia/Shanghai")
    await server.start((child.shift_clock, START - time.time()))

    async def schedule():
        channels = (await server.admin("/api/overview"))["channels"]
        return next(one["schedule"] for one in channels if one["id"] == "schedule/minute")

    assert (await schedule())["last"] is None and (await schedule())["next"].startswith("2028-02-28T16:00")
    await server.admin("/api/accounts/schedule/minute/run-now?seen=0", "POST")
    await server.reaches("done")
    with pytest.raises(AssertionError, match="another tick"):
        await server.admin("/api/accounts/schedule/minute/run-now?seen=0", "POST")
    assert await fakes.feishu.sees(1) == ["Tick."] and (await schedule())["last"]["state"] == "done"
    assert [row["name"] for row in await server.audit()] == ["run-now"]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"cron": "0 9 * * 1-5", "timezone": "Asia/Shanghai"}, "At 09:00 on Monday through Friday (Asia/Shanghai)"),
        ({"cron": "0 0 9 * * ?"}, "write five fields"),
        ({"cron": "0 24 * * *"}, "bad hour"),
        ({"cron": "0 0 30 2 *"}, "bad day-of-month"),
        ({"timezone": "CST"}, "write one such as Asia/Shanghai"),
        ({"to": "slack/main:chat:C1"}, "there is no account slack/main"),
    ],
)
async def test_check_gives_a_schedule_in_words_or_its_mistake(configure, fakes, settings, said):
    (server := every_minute(configure(), fakes.feishu, **settings)).save()
    result = await server.cli("check")
    assert said in result.out + result.err and result.out.count(" 09:00") == (4 if result.code == 0 else 0)
