"""`make soak`: a million messages through three replicas on PostgreSQL, amid faults, counted from outside.

`make soak ARGS=50000` sends fewer.
"""

import asyncio
import sys
import time
from collections import Counter
from pathlib import Path

import aiohttp
import uvloop

from gateway.store.postgres.schema import digest
from tests.support.mcp_shop import Shop
from tests.support.postgres_server import Postgres
from tests.support.waiting import free_port

from .. import load
from ..subjects import scratch
from . import calls, desk, plan, ticks
from .chats import Chats
from .cluster import LEASE, Cluster, chance
from .findings import Findings, Listed
from .whatsapp import WhatsApp

REDELIVERED, MESSAGES_TO_A_FAULT = 0.1, 4000
STUCK_AFTER = desk.WAIT + 5 * LEASE  # seconds without progress


class Soak:
    def __init__(self, total, cluster, shop, http):
        self.total, self.cluster, self.counts = total, cluster, Counter()
        self.whatsapp = whatsapp = WhatsApp(cluster)
        self.chats, self.desk, self.ticks = Chats(whatsapp, total), desk.Desk(whatsapp, total), ticks.Ticks()
        self.calls = calls.Calls(whatsapp, cluster, shop, http)

    def config(self, account):
        return {
            "admin": {"port": 0},
            "log": {"level": "warning"},
            "notices": {"language": "en"},
            "state_dir": str(self.cluster.folder / "state"),
            "agent": {"type": "python", "handler": f"{__package__}.handlers:handle"},
            "agents": {"ticks": {"type": "python", "handler": f"{__package__}.handlers:tick"}},
            "channels": {
                "whatsapp": {"main": {**account, "desk": self.desk.settings}},
                "schedule": self.ticks.accounts,
                "mcp": self.calls.accounts,
            },
        }

    def show(self, shown):
        if isinstance(shown.chat, str):
            {desk.GROUP: self.desk, ticks.GROUP: self.ticks, calls.GROUP: self.calls}[shown.chat].see(shown)
        else:
            (self.desk if self.desk.has_customer_in(shown.chat) else self.chats).see(shown)

    def deliveries(self):
        recent = []
        for number in range(self.total):
            recent = [*recent[-200:], load.webhook([plan.session_of(number)], str(number))]
            self.counts["messages"] += 1
            if plan.comes_with_a_call(number):
                self.calls.begin(number)
            yield recent[-1]
            if chance.random() < REDELIVERED:
                self.counts["redeliveries"] += 1
                yield chance.choice(recent)

    async def do_harm(self):
        for fault in range(1, self.total // MESSAGES_TO_A_FAULT):
            while self.counts["messages"] < fault * MESSAGES_TO_A_FAULT:
                await asyncio.sleep(0.05)
            await self.cluster.suffer(fault)
            if fault % 25 == 0:
                print(f"  {self.counts['messages']:,} sent", flush=True)

    async def drain(self):
        """Wait until all work has ended, or what is left has stopped moving, as a question that never showed has."""
        before, moved_at = None, time.monotonic()
        while time.monotonic() < moved_at + STUCK_AFTER or self.whatsapp.is_busy:
            self.cluster.revive()
            (status,) = await self.cluster.ask("status")
            unsent = [row["id"] for row in await self.cluster.list("actions", "--state", "queued")]
            left = status["backlog"], unsent, self.whatsapp.written
            if left == before and not (status["backlog"] or unsent or self.whatsapp.is_busy):
                return
            before, moved_at = left, moved_at if left == before else time.monotonic()
            await asyncio.sleep(2 * LEASE)

    async def count(self, began, ended):
        cluster, folder, listed = self.cluster, self.cluster.folder, await Listed.by(self.cluster)
        query = f"SELECT count(*) FROM once.records WHERE provider = decode('{digest('whatsapp').hex()}', 'hex')"
        extra = int(cluster.database.sql(query)) - self.total - self.whatsapp.written - len(self.desk.begun(listed))
        counts = {"messages held for a person": len(listed.held), "unknown actions and replies": len(listed.in_doubt)}
        wrong = {"records missing or extra": [extra] * abs(extra), "faults in the log": cluster.faults_in_the_log()}
        return [
            Findings({**self.counts, **self.whatsapp.counts, **cluster.counts, **counts}, wrong),
            self.chats.count(folder, listed),
            self.ticks.count(folder, listed, began, ended),
            self.desk.count(folder, listed),
            self.calls.count(listed),
        ]

    async def run(self):
        async with self.whatsapp.serving(self.show) as account:
            self.cluster.start(self.config(account))
            await self.whatsapp.write(0, "hello")  # the schedules count from the first start
            began, deliveries = time.time(), self.deliveries()
            await asyncio.gather(self.do_harm(), *(self.whatsapp.deliver(deliveries) for _ in range(load.CONNECTIONS)))
            ended = time.time()
            await self.drain()
            await self.calls.collect()
            return await self.count(began, ended)


async def soak(total, folder, database):
    cluster, shop = Cluster(folder, database), Shop(folder, free_port()).start()
    try:
        async with aiohttp.ClientSession() as http:
            return await Soak(total, cluster, shop, http).run()
    finally:
        cluster.stop()
        shop.kill()


def report(findings):
    for name, count in (item for found in findings for item in found.counts.items()):
        print(f"  {name:40}{count:10,}")
    print()
    for name, cases in (item for found in findings for item in found.wrong.items()):
        print(f"  {name:40}{len(cases):10,}", *sorted(map(str, cases))[:3], sep="   ")


if __name__ == "__main__":
    with Postgres() as database, scratch() as folder:
        began = time.monotonic()
        findings = uvloop.run(soak(int(sys.argv[1]) if sys.argv[1:] else 1_000_000, Path(folder), database.start()))
    report(findings)
    print(f"\n  {'minutes':40}{(time.monotonic() - began) / 60:10.1f}")
    sys.exit(any(cases for found in findings for cases in found.wrong.values()))
