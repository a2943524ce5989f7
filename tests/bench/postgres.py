"""The gateway on PostgreSQL: against DBOS on the same server, and with more replicas."""

import os
import re
import uuid
from collections import Counter
from contextlib import AsyncExitStack

import psutil

from tests.support.postgres_server import Postgres

from . import load
from .subjects import MESSAGES, gateway, interleaved, peer, report, throughput


def new_database(server):
    server.sql(f"CREATE DATABASE {(name := f'b{uuid.uuid4().hex}')}")
    return server.url.removesuffix("postgres") + name


async def postgres():
    def dbos():
        os.environ["BENCH_DATABASE"] = new_database(server)
        return peer("dbos")

    with Postgres() as server:
        server.start()
        starts = {"DBOS": dbos, "once-gateway on PostgreSQL": lambda: gateway(store=new_database(server))}
        results = await interleaved(starts, MESSAGES // 2)
        for name, figures in results.items():
            report(name, *figures, f"{figures[0] / results['DBOS'][0]:.2f} x DBOS")


def processor_seconds(process):
    return sum(process.cpu_times()[:4]) + sum(sum(child.cpu_times()[:2]) for child in process.children())


async def costs(server, replicas):
    counts = Counter()
    for replica in replicas:
        found = re.findall(r"^gateway_store_(\w+)_total (\S+)", await replica.admin("/metrics"), re.MULTILINE)
        counts.update({name: float(count) for name, count in found})
        counts["gateway µs"] += 1e6 * processor_seconds(replica.process)
    counts["database µs"] = 1e6 * processor_seconds(psutil.Process(server.process.pid))
    counts["WAL bytes"] = int(server.sql("SELECT pg_current_wal_lsn() - '0/0'"))
    return counts


async def scaling():
    with Postgres() as server:
        server.start()
        for count in (1, 2, 4):
            async with AsyncExitStack() as stack:
                config = {"store": new_database(server), "mark_every": 1}
                replicas = [await stack.enter_async_context(gateway(**config)) for _ in range(count)]
                await throughput(replicas, load.webhooks(2000), mark_every=1)
                before = await costs(server, replicas)
                report(f"replicas: {count}", *await throughput(replicas, load.webhooks(MESSAGES), mark_every=1))
                spent = await costs(server, replicas) - before
                print("    each message:", ", ".join(f"{n / MESSAGES:.4g} {name}" for name, n in sorted(spent.items())))
