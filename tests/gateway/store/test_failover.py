"""The primary dies under load while its standby lags, and the standby is promoted."""

import asyncio
import os
import random
import signal
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from gateway.agents.graph.checkpoints import open_checkpoints
from gateway.config.schema import StoreSettings
from tests.support.balancer import Forwarder, balance
from tests.support.waiting import until


@pytest.fixture
async def postgres(start_postgres):
    primary = start_postgres()
    async with Forwarder(primary.port) as link:
        standby = start_postgres(standby_of=primary, primary_conninfo=f"host=127.0.0.1 port={link.port} user=postgres")
        primary.sql("ALTER SYSTEM SET synchronous_standby_names = 'ANY 1 (walreceiver)'")
        primary.sql("SELECT pg_reload_conf()")

        def fail_over():
            primary.kill()
            standby.sql("SELECT pg_promote()")

        yield f"postgresql://postgres@127.0.0.1:{primary.port},127.0.0.1:{standby.port}/postgres", link, fail_over


@pytest.fixture
async def redis(start_redis):
    primary, replica = start_redis(), start_redis()
    async with Forwarder(primary.port) as link, Forwarder(primary.port) as address:
        await replica.follow(link.port)

        def fail_over():
            primary.kill()
            replica.client.replicaof("NO", "ONE")
            address.target = replica.port

        yield f"redis://127.0.0.1:{address.port}", link, fail_over


@pytest.fixture(params=["postgres", "redis"])
def cluster(request):
    return request.getfixturevalue(request.param)


@pytest.mark.long
@pytest.mark.exhaustive(after=1)
async def test_no_acknowledged_message_is_lost_and_nothing_is_doubled(cluster, serve, fakes):
    url, link, fail_over = cluster
    servers, fake, choose = [await serve(store=url) for _ in range(2)], fakes.whatsapp, random.Random(1)
    servers[0].open_gate()

    async def is_safe():
        return "loses nothing" in (await servers[0].cli("check")).err

    await until(is_safe)
    orders = {chat: [f"{chat}{number}" for number in range(15)] for chat in "abcdefgh"}

    async def talk(chat):
        for order in orders[chat]:
            await balance(servers, fake.message(f"pay message {order}", chat=chat), choose)
            await asyncio.sleep(0.05)

    talking = asyncio.gather(*map(talk, orders))
    await fake.sees(10)
    link.flowing.clear()
    assert (await servers[0].post(fake.message("silent", chat="late"))).status == 503
    await asyncio.to_thread(fail_over)
    await talking
    await servers[1].quiet()

    everything = sorted(order for chat in orders.values() for order in chat)
    assert sorted(servers[0].effects) == [f"charge {order}" for order in everything]
    assert sorted(fake.shown) == [f"paid ch_{order}" for order in everything]
    assert set(await servers[0].states()) == {"done"}


@pytest.mark.exhaustive
async def test_a_graphs_checkpoints_leave_a_connection_that_has_gone_silent(start_postgres, monkeypatch):
    monkeypatch.setattr("gateway.agents.graph.postgres_saver.Connection.patience", 2)
    database, thread = start_postgres(), {"configurable": {"thread_id": "t"}}
    async with AsyncExitStack() as resources:
        settings = StoreSettings(store=database.url, postgres={"schema": "public"})
        checkpoints = await open_checkpoints(settings, Path(), resources)
        async with checkpoints.saver.conn.connection() as connection:  # one that is slow, and not silent
            slow = await connection.execute("SELECT repeat('x', 20000), pg_sleep(0.05) FROM generate_series(1, 50)")
            assert slow.rowcount == 50
        silent = database.sql("SELECT pid FROM pg_stat_activity WHERE client_port > 0 AND pid != pg_backend_pid()")
        assert silent
        for pid in map(int, silent.split()):
            os.kill(pid, signal.SIGSTOP)
            resources.callback(os.kill, pid, signal.SIGCONT)
        assert await asyncio.wait_for(checkpoints.saver.aget_tuple(thread), 30) is None
