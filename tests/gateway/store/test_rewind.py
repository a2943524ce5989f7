"""A store that has gone back in time is noticed before anything in it runs again. No other is taken for one."""

import asyncio
import shutil
from datetime import UTC, datetime

import pytest
from yarl import URL

from gateway.store.redis.progress import KEPT
from tests.support import crashes
from tests.support.balancer import Forwarder
from tests.support.waiting import until


async def pay_and_refuse_after(copy, server, fakes):
    """The copy has a payment queued and a request open. Then the one is made, and the other refused."""
    await server.deliver(fakes.web.message("go on", chat="asked", wait=30))
    for text in ("block", "pay global 7"):
        await server.deliver(fakes.feishu.message(text))
    await server.reaches("waiting", "running", "queued")
    copied = await copy(server)
    server.open_gate()
    await server.deliver(fakes.web.message("no", chat="asked"))
    await server.reaches(*["done"] * 4)
    await server.quiet()
    return copied


async def is_held(server, fakes):
    await server.reaches(*["interrupted"] * 3)
    await until(lambda: accepts(server, fakes.web.message("yes", chat="asked")))
    await server.reaches(*["interrupted"] * 3, "done")
    return server.effects == ["charge 7"] and server.runs.count("pay global 7") == 1


async def accepts(server, delivery):
    return (await server.post(delivery)).status == 202


@pytest.mark.every_store
@pytest.mark.parametrize("while_it", ["is stopped", "runs"])
async def test_a_copy_that_is_put_back_runs_nothing_again_and_the_operator_is_told(serve, fakes, snapshot, while_it):
    server = await serve(agent={"on_crash": "resume"}, alerts={"to": fakes.dingtalk.address(), "every": 0.1})
    began = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}"
    put_back = await pay_and_refuse_after(snapshot, server, fakes)
    if while_it == "is stopped":
        await server.kill()
    put_back()
    if while_it == "is stopped":
        assert "gone back in time" in (await server.cli("check")).err
        await server.start()

    alert = (await fakes.dingtalk.sees(1))[0]
    (told,) = [event["reason"] for event in server.events("store_rewound")]
    assert told.partition("between ")[2] >= began and "Business keys" in told
    assert told in alert and told in (await server.cli("status")).out
    assert (await server.admin("/api/overview"))["rewound"] == told
    retried = await server.admin("/api/all/retry")
    assert retried["ids"] == [] and "restored" in [group["kind"] for group in retried["left"]]
    await server.deliver(fakes.web.message("yes", chat="asked", wait=30))
    assert (await server.states())[:3] == ["interrupted"] * 3
    assert (server.effects, server.runs.count("pay global 7")) == (["charge 7"], 1)
    await server.crash()
    assert len(server.events("store_rewound")) == 1


@pytest.mark.parametrize("killed_at", [1, 3])
async def test_holding_goes_on_after_a_crash(serve, fakes, snapshot, killed_at):
    server = await serve(agent={"on_crash": "resume"})
    put_back = await pay_and_refuse_after(snapshot, server, fakes)
    await server.kill()
    put_back()
    await server.start((crashes.die_at_write, killed_at))
    assert not server.alive
    await server.start()
    assert await is_held(server, fakes)


async def test_a_failover_to_a_standby_that_lags_is_dealt_with_once_by_all_replicas(serve, fakes, start_postgres):
    primary = start_postgres()
    async with Forwarder(primary.port) as link:
        standby = start_postgres(standby_of=primary, primary_conninfo=f"host=127.0.0.1 port={link.port} user=postgres")
        url = f"postgresql://postgres@127.0.0.1:{primary.port},127.0.0.1:{standby.port}/postgres"
        servers = [await serve(store=url, agent={"on_crash": "resume"}, state_dir="/dev/null/none") for _ in range(2)]

        async def lag(server):
            position = primary.sql("SELECT pg_current_wal_lsn()")
            await until(lambda: standby.sql(f"SELECT pg_last_wal_replay_lsn() >= '{position}'") == "t")
            link.flowing.clear()

        await pay_and_refuse_after(lag, servers[0], fakes)
        primary.kill()
    await asyncio.to_thread(standby.sql, "SELECT pg_promote()")
    assert await is_held(servers[1], fakes)
    assert sum(len(server.events("store_rewound")) for server in servers) == 1


@pytest.mark.every_store
async def test_restarts_an_exact_copy_and_a_new_store_in_the_same_place_raise_no_alarm(
    serve, fakes, snapshot, request, tmp_path
):
    server = await serve(state_dir="state")
    for _ in range(3):
        await server.deliver(fakes.web.message("hi", wait=30))
        await server.crash()
    await server.stop()
    assert len([*(tmp_path / "state").glob("*/*")]) <= 3  # two marks and a place
    (await snapshot(server))()
    if schema := server.config.get("postgres", {}).get("schema"):  # and its writers have long been idle
        request.getfixturevalue("shared_postgres").sql(
            f"""SET search_path = {schema}; WITH gone AS (DELETE FROM writers RETURNING *)
            INSERT INTO writers SELECT 'former', sum(commits), sum(backlog), max(seen) FROM gone"""
        )
    if prefix := server.config.get("redis", {}).get("prefix"):  # and so many have written since that they are forgotten
        client, writers = request.getfixturevalue("shared_redis").client, f"{{{prefix}}}:2:writers"
        ((_, latest),) = client.zrange(writers, -1, -1, withscores=True)
        client.delete(writers)
        client.zadd(writers, {f"later{number}": latest + 1 for number in range(KEPT)})
    await server.start()
    await server.deliver(fakes.web.message("hi", wait=30))
    await server.stop()

    if prefix:
        assert client.zcard(writers) <= KEPT + 1
        request.getfixturevalue("shared_redis").replace(prefix, {})
    if schema:
        request.getfixturevalue("shared_postgres").sql(f"DROP SCHEMA {schema} CASCADE")
    for file in tmp_path.glob("gateway.db*"):
        file.unlink()
    await server.cli("send", fakes.web.address(), "first", "--key", "k")
    await server.start()
    assert server.events("store_rewound") == []


async def test_status_and_check_tell_of_a_rewind_before_the_next_start(serve, fakes, tmp_path):
    server = await serve()
    await server.stop()
    copy = (tmp_path / "gateway.db").read_bytes()
    await (await server.start()).deliver(fakes.web.message("hi", wait=30))
    await server.stop()
    assert (await server.cli("status", "--json")).rows[0]["rewound"] == ""
    (tmp_path / "gateway.db").write_bytes(copy)
    assert "gone back in time" in (await server.cli("status")).out
    assert "gone back in time" in (await server.cli("check")).err


async def test_a_copy_that_is_served_elsewhere_is_held_and_the_original_is_not(serve, fakes, tmp_path):
    server = await serve()
    await server.stop()
    (staging := tmp_path / "staging").mkdir()
    shutil.copy(tmp_path / "gateway.db", staging)
    await server.start()
    await server.deliver(fakes.web.message("hi", wait=30))
    copy = await serve(folder=staging)
    for _ in range(3):
        await copy.deliver(fakes.web.message("hi", wait=30))
    await server.crash()
    assert [len(one.events("store_rewound")) for one in (server, copy)] == [0, 1]


@pytest.mark.every_store
async def test_exact_copies_hold_their_work_and_the_original_goes_on(serve, configure, fakes, snapshot, tmp_path):
    server = await serve()
    await server.deliver(fakes.web.message("go on", chat="asked", wait=30))
    for name in ("staging", "testing"):
        for _ in range(5):  # so that the second copy is ahead of the first
            await server.deliver(fakes.web.message("hi", wait=30))
        await server.stop()
        (put := await snapshot(server))(copy := configure(folder=tmp_path / name))
        assert "taken for a copy" in (await copy.cli("check")).err
        await (await copy.start()).deliver(fakes.web.message("yes", chat="asked", wait=30))
        assert "taken for a copy" in (await copy.cli("status")).out
        await copy.crash()
        assert ((await copy.states())[0], len(copy.events("store_rewound"))) == ("interrupted", 1)
        await copy.stop()
        await server.start()
        assert ((await server.states())[0], server.events("store_rewound")) == ("waiting", [])

    await server.deliver(fakes.web.message("yes", chat="asked", wait=30))
    await server.stop()
    put()
    assert (await server.start()).events("store_rewound")


@pytest.mark.every_store
async def test_a_backup_that_is_restored_elsewhere_is_noticed(serve, configure, fakes, snapshot, tmp_path):
    server = await serve(agent={"on_crash": "resume"})
    put = await pay_and_refuse_after(snapshot, server, fakes)
    await server.kill()
    put(restored := configure(agent={"on_crash": "resume"}, folder=tmp_path / "new"))
    await (await restored.start()).reaches(*["interrupted"] * 3)
    assert "gone back in time" in restored.events("store_rewound")[0]["reason"]
    assert restored.runs == []


@pytest.mark.every_store
async def test_an_original_at_a_new_place_goes_on_if_its_marks_are_deleted(serve, configure, fakes, snapshot, tmp_path):
    server = await serve()
    await server.deliver(fakes.web.message("go on", wait=30))
    await server.stop()
    (await snapshot(server))(moved := configure(folder=tmp_path / "new"))
    shutil.rmtree((await moved.cli("check")).err.partition("first delete ")[2].splitlines()[0])
    await moved.start()
    assert (await moved.states(), moved.events("store_rewound")) == (["waiting"], [])


@pytest.mark.every_store(but="sqlite")
async def test_a_replica_may_join_by_another_address(serve, fakes):
    first = await serve()
    await first.deliver(fakes.web.message("go on", wait=30))
    url = URL(first.config["store"])
    async with Forwarder(url.port) as link:
        second = await serve(**first.store | {"store": str(url.with_port(link.port))})
        for server in (first, second):
            await server.stop()
        for server in (second, first):
            await (await server.start()).stop()
    assert (await first.states(), first.events("store_rewound") + second.events("store_rewound")) == (["waiting"], [])


async def test_a_standby_may_be_added_to_the_url(serve, start_postgres):
    primary = start_postgres()
    await (server := await serve(store=primary.url)).stop()
    standby = start_postgres(standby_of=primary)
    server.config["store"] = f"postgresql://postgres@127.0.0.1:{standby.port},127.0.0.1:{primary.port}/postgres"
    assert (await server.start()).events("store_rewound") == []


@pytest.mark.parametrize("when", ["while it runs", "at its next start", "at another address"])
async def test_a_failover_to_a_redis_that_lags_is_noticed(serve, fakes, start_redis, when):
    primary, replica = start_redis(), start_redis()
    await replica.follow(primary.port)

    async def lag(server):
        position = primary.client.info("replication")["master_repl_offset"]
        await until(lambda: replica.client.info("replication")["master_repl_offset"] >= position)
        replica.client.replicaof("NO", "ONE")

    async with Forwarder(primary.port) as address:
        config = {"store": f"redis://127.0.0.1:{address.port}", "redis": {"replicas": 0}}
        servers = [await serve(**config, agent={"on_crash": "resume"}) for _ in range(2)]
        await pay_and_refuse_after(lag, servers[0], fakes)
        stopped = servers if when != "while it runs" else []
        for server in stopped:
            await server.kill()
        primary.kill()
        address.target = replica.port
        for server in servers:
            server.config["store"] = replica.url if when == "at another address" else config["store"]
        for server in stopped:
            await server.start()
        await until(lambda: any(server.events("store_rewound") for server in servers))
        assert await is_held(servers[1], fakes)
        await until(lambda: accepts(servers[0], fakes.web.message("hi")))
        assert sum(len(server.events("store_rewound")) for server in servers) == 1


async def test_reaching_a_redis_replica_that_lags_raises_no_alarm(serve, fakes, start_redis):
    primary, replica = start_redis(), start_redis()
    async with Forwarder(primary.port) as address, Forwarder(primary.port) as link:
        await replica.follow(link.port)
        server = await serve(store=f"redis://127.0.0.1:{address.port}", redis={"replicas": 0})
        link.flowing.clear()
        await server.deliver(fakes.web.message("go on", chat="asked", wait=30))
        address.target = replica.port
        primary.client.client_kill_filter(_type="normal")
        while "errorstat_READONLY" not in replica.client.info("errorstats"):
            assert not await accepts(server, fakes.web.message("hi"))
        address.target = primary.port
        replica.kill()
        await until(lambda: accepts(server, fakes.web.message("hi")))
        assert ((await server.states())[0], server.events("store_rewound")) == ("waiting", [])
        link.flowing.set()


async def test_a_file_that_is_swapped_under_a_server_takes_no_more_messages(serve, fakes, tmp_path):
    server = await serve()
    shutil.copy(tmp_path / "gateway.db", tmp_path / "copy.db")
    (tmp_path / "copy.db").replace(tmp_path / "gateway.db")
    assert [(await server.post(fakes.web.message("hi"))).status, (await server.get("/readyz")).status] == [503, 503]


@pytest.mark.parametrize("name", ["gateway.db", "moved.db"])
async def test_a_copy_from_just_before_or_just_after_a_move_is_noticed(serve, fakes, tmp_path, name):
    server = await serve()
    await server.stop()
    before = (tmp_path / "gateway.db").read_bytes()
    assert (await server.cli("store", "move", tmp_path / "moved.db")).code == 0
    copy = before if name == "gateway.db" else (tmp_path / name).read_bytes()
    server.config["store"] = "moved.db"
    await (await server.start()).deliver(fakes.web.message("hi", wait=30))
    await server.stop()
    assert server.events("store_rewound") == []
    (tmp_path / name).write_bytes(copy)
    server.config["store"] = name
    assert (await server.start()).events("store_rewound")


@pytest.mark.parametrize(
    ("state_dir", "warning"), [(None, ""), ("/dev/null/none", "cannot be written"), ("in", "inside the store's folder")]
)
async def test_check_says_if_there_is_no_place_for_the_mark(configure, state_dir, warning):
    result = await configure(state_dir=state_dir).cli("check")
    assert (result.code, warning in result.err, "state_dir" in result.err) == (0, True, bool(warning))
