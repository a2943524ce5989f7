"""How late the last of many sleeps wakes, when all of them end at the same moment."""

import asyncio
import os
import time

from tests.support.postgres_server import Postgres
from tests.support.redis_server import RedisServer
from tests.support.waiting import until

from . import load
from .postgres import new_database
from .subjects import MARK_EVERY, gateway, p99, scratch


async def wake(name, sleepers, *, is_busy=False, **config):
    async def all_sleep():
        return (subject.folder / "log").read_text().count('"state":"waiting"') >= sleepers

    async with gateway("wake", **config) as subject:
        lead = float(os.environ.get("LEAD", 1)) * (3 + sleepers / 500)
        ends, ends_by_date = time.monotonic() + lead, time.time() + lead
        await load.send([subject.port], [load.webhook([10_000 + n], f"until {ends_by_date}") for n in range(sleepers)])
        await until(all_sleep, 600)
        assert time.monotonic() < ends, "they were not asleep in time; set LEAD=3"
        traffic = load.webhooks(40_000) if is_busy else []
        await asyncio.sleep(ends - time.monotonic() - 0.5)
        cpu = sum(subject.process.cpu_times()[:2])
        latencies = await load.send([subject.port], until_awake(subject, traffic, sleepers))
        await until(lambda: len(subject.marks) >= sleepers // MARK_EVERY, 600)
        cpu = sum(subject.process.cpu_times()[:2]) - cpu
        acks = f", ack p99 {p99(latencies):.0f} ms" if is_busy else ""
        print(f"  {name}: the last of {sleepers:,} woke after {subject.marks[-1] - ends:.1f} s, CPU {cpu:.1f} s{acks}")


def until_awake(subject, requests, sleepers):
    for number, request in enumerate(requests):
        if number % 500 == 0 and len(subject.marks) >= sleepers // MARK_EVERY:
            return
        yield request


async def timers():
    await wake("SQLite, idle", 10_000)
    await wake("SQLite, 64 busy connections", 3000, is_busy=True)
    with Postgres() as server:
        await wake("PostgreSQL, idle", 10_000, store=new_database(server.start()))
    with scratch() as folder:
        server = RedisServer(folder, "--appendfsync", "always").start()
        try:
            await wake("Redis, idle", 10_000, store=server.url)
        finally:
            server.kill()
