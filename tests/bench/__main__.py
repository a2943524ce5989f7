"""`make bench` compares the gateway with its peers. `make bench ARGS=all`, or ARGS="batch redis", measures more."""

import asyncio
import json
import os
import platform
import subprocess
import sys
import time
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median
from unittest.mock import patch

import uvloop

from tests.support.redis_server import RedisServer
from tests.support.releases import unpack_release
from tests.support.waiting import until

from . import load
from .agents import agents
from .answers import answers
from .channels import channels
from .growth import files, questions, sends, sleeps, steady, steady_postgres
from .postgres import postgres, scaling
from .stalls import stalls
from .subjects import MESSAGES, ROUNDS, answering, gateway, interleaved, p99, peer, report, scratch, throughput
from .timers import timers
from .tools import tools


async def peers():
    results = await interleaved(
        {
            "aiohttp alone": lambda: peer("bare"),
            "the limit": lambda: peer("limit"),
            "pywa": lambda: peer("pywa"),
            "pywa with uvicorn's access log": lambda: peer("pywa_logging"),
            "once-gateway on SQLite": gateway,
        }
    )
    for name, figures in results.items():
        report(name, *figures, f"{figures[0] / results['pywa'][0]:.2f} x pywa")


async def duplicates():
    async with gateway() as subject:
        await throughput([subject], requests := load.webhooks(MESSAGES))
        began = time.monotonic()
        latencies = await load.send([subject.port], requests)
        report("duplicates only", MESSAGES / (time.monotonic() - began), p99(latencies), subject.megabytes)


async def replies():
    async with answering("reply") as (subject, platform):
        report("until the last reply has arrived", *await throughput([subject], load.webhooks(MESSAGES), [platform]))


async def fsync():
    """On a disk that takes 2 ms more for each."""
    with scratch() as folder, patch.dict(os.environ):
        library = f"{folder}/slow.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("slow_fsync.c")], check=True)
        os.environ["LD_PRELOAD"] = library
        report("no reply", *(await interleaved({"": gateway}))[""])
        await replies()


async def time_batches(name, **config):
    async with gateway(**config) as subject:
        for whose, sessions in (("1,000 sessions", range(1000)), ("one session", [0] * 1000)):
            seconds = []
            for _ in range(ROUNDS):
                marks, request = len(subject.marks), load.webhook(sessions, "x" * 2700)
                seconds += await load.send([subject.port], [request], 1)
                await until(lambda marks=marks: len(subject.marks) == marks + 10, 120)
            print(
                f"  {name}, {len(request) / 1e6:.1f} MB of {whose}: acknowledged in {median(seconds):.2f} s", flush=True
            )


async def batch():
    await time_batches("SQLite")


async def redis():
    with scratch() as folder:
        server = RedisServer(folder, "--appendfsync", "always").start()
        try:
            for count in (1, 2):
                async with AsyncExitStack() as stack:
                    config = {"store": server.url, "redis": {"prefix": f"replicas{count}"}, "mark_every": 1}
                    replicas = [await stack.enter_async_context(gateway(**config)) for _ in range(count)]
                    report(f"replicas: {count}", *await throughput(replicas, load.webhooks(6000), mark_every=1))
            await time_batches("Redis", store=server.url)
        finally:
            server.kill()


async def fill(subject, count=1_000_000):
    for _ in range(count // 10_000):
        batches = [load.webhook(range(start, start + 200)) for start in [*range(0, load.SESSIONS, 200)] * 5]
        await throughput([subject], batches, calls=10_000)


async def keys():
    with scratch() as folder:
        store = Path(folder, "full.db")
        async with gateway(store=str(store)) as subject:
            for count in (100_000, 900_000):
                await fill(subject, count)
                await time_search(subject)
        print(f"  1,000,000 live keys take {store.stat().st_size / 1e6:,.0f} MB")
        results = await interleaved({"empty": gateway, "full": lambda: gateway(store=str(store))})
        for name, figures in results.items():
            report(name, *figures, f"{figures[0] / results['empty'][0]:.2f} x empty")
        async with gateway(store=str(store)) as subject:
            print(f"  start-up {subject.startup:.2f} s")
            await time_console(subject)


async def migration():
    with scratch() as folder:
        store, release = Path(folder, "old.db"), Path(folder, "release")
        unpack_release(1, release)
        async with gateway(store=str(store), code=release) as subject:
            await fill(subject)
        before = store.stat().st_size
        async with gateway(store=str(store)) as subject:
            sizes = f"{before / 1e6:,.0f} MB before and {store.stat().st_size / 1e6:,.0f} MB after"
            print(f"  1,000,000 keys of format 1 are served after {subject.startup:.0f} s; {sizes}")


async def time_search(subject):
    began, pages, cursor = time.monotonic(), 0, ""
    while cursor is not None:
        page = json.loads(await subject.admin(f"/api/messages?q=nowhere{cursor}"))
        pages, cursor = pages + 1, f"&before={page['before']}" if page["before"] else None
    print(f"  a word that no message has is searched for in {time.monotonic() - began:.1f} s, {pages} pages")


async def time_console(subject):
    session = f"whatsapp|{load.NUMBER}|US.{7:016}"
    paths = [
        "/api/overview",
        "/metrics",
        *(f"/api/messages?{q}" for q in ("", "state=failed", f"q={session}", "q=wamid.x")),
    ]
    for path in paths:
        began = time.monotonic()
        await subject.admin(path)
        print(f"  {path[:40]:42}{1000 * (time.monotonic() - began):5.0f} ms")


async def backlog():
    async with gateway("stall") as subject:
        for number in range(1, 6):
            requests, began = load.webhooks(MESSAGES), time.monotonic()
            latencies = await load.send([subject.port], requests)
            report(
                f"up to {number * MESSAGES:,} queued",
                MESSAGES / (time.monotonic() - began),
                p99(latencies),
                subject.megabytes,
            )


async def flood():
    async def quiet_sessions(port):
        for session in range(1, 201):
            await load.send([port], [load.webhook([session], f"quiet {time.monotonic()}")], 1)

    for flooding in (0, 30_000):
        async with gateway("pace") as subject:
            requests = [load.webhook([0]) for _ in range(flooding)]
            await asyncio.gather(load.send([subject.port], requests, 32), quiet_sessions(subject.port))
            await until(lambda: len(subject.marks) == 200)
            waits = sorted(subject.marks)
            waited = f"{1000 * median(waits):.0f} ms, p99 {p99(waits):.0f} ms"
            print(f"  beside a flood of {flooding:,}: a quiet message starts in {waited}")


async def idle():
    async with gateway() as subject:
        await asyncio.sleep(1)
        before = sum(subject.process.cpu_times()[:2])
        await asyncio.sleep(30)
        print(f"  {(sum(subject.process.cpu_times()[:2]) - before) / 30:.2%} of one core, {subject.megabytes:.0f} MB")


SCENARIOS = {
    f.__name__: f
    for f in (
        peers,
        answers,
        tools,
        channels,
        agents,
        duplicates,
        replies,
        fsync,
        batch,
        postgres,
        scaling,
        redis,
        keys,
        migration,
        backlog,
        sends,
        files,
        questions,
        sleeps,
        timers,
        flood,
        stalls,
        steady,
        steady_postgres,
        idle,
    )
}

if __name__ == "__main__":
    names = SCENARIOS if sys.argv[1:] == ["all"] else sys.argv[1:] or ["peers", "answers", "tools"]
    if unknown := {*names} - {*SCENARIOS}:
        sys.exit(f"no scenario {', '.join(unknown)}; choose from all, {', '.join(SCENARIOS)}")
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, medians of {ROUNDS} rounds"
    )
    for name in names:
        print(name, flush=True)
        uvloop.run(SCENARIOS[name]())
