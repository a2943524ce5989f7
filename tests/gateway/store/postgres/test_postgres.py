"""What is particular to PostgreSQL."""

import asyncio
import signal
from collections import Counter
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import TypedDict

import asyncpg
import pytest
from langgraph.graph import StateGraph

from gateway.agents.graph.checkpoints import open_checkpoints
from gateway.config.schema import StoreSettings
from gateway.ledger.operator import upkeep
from gateway.ledger.outbox import replies
from gateway.ledger.tx import Rules
from gateway.model.documents import Action, Conversation, Record, StoredReply
from gateway.store.factory import make_store
from gateway.store.postgres.schema import lock_number
from gateway.store.postgres.tx import PostgresTx
from tests.support.platforms import read_events
from tests.support.process import run_with
from tests.support.waiting import until

on_postgres = pytest.mark.parametrize("new_store", ["postgres"], indirect=True)


@pytest.fixture
async def stores(new_store, tmp_path):
    settings = StoreSettings(**new_store())
    stores = [make_store(settings, tmp_path, Rules()) for _ in range(3)]
    await asyncio.gather(*(store.open(serve=False) for store in stores))
    yield stores
    await asyncio.gather(*(store.close() for store in stores))


@on_postgres
async def test_transactions_that_take_the_same_locks_in_any_order_lose_no_update(stores):
    async def count(tx, names):
        for name in names:
            item = await tx.get(Conversation, name) or Conversation(name, state={"n": "0"})
            item.state["n"] = str(int(item.state["n"]) + 1)
            tx.put(item)

    orders = ["abc", "cba", "bca", "acb"] * 10
    await asyncio.gather(*(s.transact_with_retry(partial(count, names=names)) for s in stores for names in orders))
    assert [item.state["n"] for item in await stores[0].view(lambda tx: tx.get_many(Conversation, "abc"))] == [
        "120"
    ] * 3


@on_postgres
async def test_a_reader_that_resumes_misses_no_reply_of_any_replica(stores):
    async def post(tx, number):
        record = Record(await tx.next_id(), f"p|a|s{number}|m", "p/main", "done", 0, 0, 0, [])
        target = replies.Target("p/main", "p|a|shared", {})
        (id,) = await replies.post(tx, record, replies.Content("reply", "", ["hi"], target=target))
        await replies.close(tx, await tx.need(StoredReply, id), "done")

    async def write(store, numbers):
        for number in numbers:
            await store.transact_with_retry(partial(post, number=number))

    writing, seen = asyncio.gather(*(write(s, range(n * 60, n * 60 + 60)) for n, s in enumerate(stores))), [0]
    for is_last in iter(writing.done, None):
        found = await stores[0].view(partial(PostgresTx.sent_replies, session="p|a|shared", after=seen[-1], limit=200))
        seen += [reply.seq for reply in found]
        if is_last:
            break
    assert len(seen) == 181


@on_postgres
async def test_a_deadlock_is_retried(stores, shared_postgres):
    schema, store = stores[0]._database.schema, stores[0]

    async def put(tx):
        tx.put(Conversation("a"))

    await store.transact(put)
    other = await asyncpg.connect(shared_postgres.url, server_settings={"deadlock_timeout": "60s"})
    await other.execute(f"BEGIN; SELECT FROM {schema}.writers FOR UPDATE")
    writing = asyncio.ensure_future(store.transact(put))
    # The server looks for a deadlock only once, after a second, so this process must not be needed meanwhile.
    await other.execute(
        f"""DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted) LOOP PERFORM pg_sleep(0.01); END LOOP;
        END $$; SELECT FROM {schema}.conversations FOR UPDATE; COMMIT""",
        timeout=30,
    )
    await other.close()
    assert await writing is None


@on_postgres
async def test_long_and_odd_names_and_a_long_preview_reach_another_replica(serve, fakes):
    first = await serve(web={"preview": True})
    second, chat = await serve(web={"preview": True}, **first.store), "😀|%" * 85
    async with fakes.web.stream(second, chat) as stream:
        await read_events(stream)
        await first.deliver(fakes.web.message(text := "a\0b" + "长" * 20_000, chat=chat, id="k" * 255))
        assert (await until(lambda: read_events(stream)))[0]["data"]["text"] == f"re: {text}"


@on_postgres
async def test_replicas_share_a_graphs_checkpoints_with_no_set_up(configure, new_store, fakes):
    config = {"agent": {"type": "langgraph", "graph": "tests.support.graph:graph"}, **new_store()}
    servers = await asyncio.gather(*(configure(**config).start() for _ in range(2)))
    for server, text in zip(servers, "ab", strict=True):
        await server.deliver(fakes.web.message(text, wait=30))
        replies = await fakes.web.replies(server)
        await server.stop()
    assert replies == ["a", "a+b"]


async def test_commits_are_synchronous_and_a_hung_or_full_server_gives_503(start_postgres, serve, fakes):
    database = start_postgres(synchronous_commit="off")
    server = await serve(store=database.url)
    database.sql("""CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF position('full' IN NEW.doc) > 0 THEN RAISE disk_full; END IF;
        ASSERT current_setting('synchronous_commit') = 'on'; RETURN NEW; END $$;
        CREATE TRIGGER refuse BEFORE INSERT ON once.bodies FOR EACH ROW EXECUTE FUNCTION refuse()""")
    assert (await server.post(fakes.feishu.message("full"))).status == 503
    database.send_signal(signal.SIGSTOP)
    delivery = fakes.feishu.message("hi")
    assert (await server.post(delivery)).status == 503
    assert (await server.get("/readyz")).status == 503
    database.send_signal(signal.SIGCONT)
    await fakes.feishu.sees(1)
    await server.deliver(delivery)
    assert server.runs == ["hi"]
    assert "No standby is synchronous" in (await server.cli("check")).err


async def test_a_server_or_a_url_that_cannot_do_is_refused_with_the_cause(start_postgres, tmp_path):
    database = start_postgres(fsync="off")
    database.sql("CREATE TABLE records (id int); CREATE USER guest")
    for config, code, cause in (
        ({"store": database.url}, 2, "fsync is off"),
        ({"store": database.url, "postgres": {"schema": "public"}}, 2, "another program's tables"),
        ({"store": database.url, "postgres": {"shema": "a"}}, 2, "did you mean schema?"),
        ({"store": f"{database.url}?keepalives=1"}, 2, '"keepalives"; remove it'),
        ({"store": f"{database.url}?channel_binding=require"}, 2, "put sslmode=verify-full"),
        ({"store": f"{database.url}?require_auth=scram-sha-256"}, 2, "cannot do require_auth"),
        ({"store": f"{database.url}?sslmode=verify-full"}, 2, "root certificate file"),
        ({"store": f"{database.url}?sslmode=verify-full&sslrootcert=system"}, 2, "sslrootcert in the URL"),
        ({"store": database.url.replace("postgres@", "guest@"), "postgres": {"schema": "new"}}, 2, "grant its user"),
        ({"store": database.url + "x"}, 3, 'database "postgresx" does not exist'),
        ({"store": "postgresql://bot:a/s3cret@127.0.0.1/db"}, 2, "percent-escape"),
    ):
        result = await run_with(tmp_path, "check", **config)
        assert (result.code, cause in result.err, "s3cret" in result.err) == (code, True, False), result.err


async def test_a_service_that_is_durable_without_fsync_is_served_once_that_is_said(start_postgres, serve, fakes):
    url = f"{start_postgres(fsync='off').url}?channel_binding=prefer&sslmode=prefer"
    agent = {"type": "langgraph", "graph": "tests.support.graph:graph"}
    server = await serve(store=url, postgres={"durable_without_fsync": True}, agent=agent)
    await server.deliver(fakes.web.message("a", wait=30))
    assert await fakes.web.replies(server) == ["a"]
    assert "up to your service's storage" in (await server.cli("check")).err
    server.config["store"], server.env["PGCHANNELBINDING"] = url.partition("?")[0], "require"
    server.save()
    assert "which PGCHANNELBINDING asks for" in (await server.cli("check")).err


@on_postgres
async def test_history_with_more_actions_than_the_server_has_locks_is_deleted_in_a_few_trips(stores):
    store = stores[0]

    async def fill(tx, numbers):
        for number in numbers:
            tx.put(record := Record(await tx.next_id(), f"p|a|s{number}|m", "p/main", "done", 0, tx.now, 0, [], due=0))
            for step in range(80):
                names = {"name": "pay", "message_key": record.key, "channel": "p/main", "state": "done"}
                scope = "global" if step % 2 else "message"
                tx.put(Action(id=f"{number} {step}", seq=await tx.next_id(), record_id=record.id, scope=scope, **names))

    for start in range(0, 200, 20):
        await store.write(fill, range(start, start + 20))
    before = store.counts["round_trips"]
    await store.write(upkeep.purge)
    assert store.counts["round_trips"] - before < 30
    assert Counter([action.scope async for action in store.every(Action)]) == {"global": 8000}


@on_postgres
async def test_a_replica_that_is_paused_inside_a_statement_does_not_keep_its_session(stores, shared_postgres):
    async def next_id(tx):
        return await tx.next_id()

    paused = await stores[1]._database.connect()
    await paused.execute(f"BEGIN; SELECT pg_advisory_xact_lock({lock_number('p|a|s')})")
    await paused.prepare("SELECT 1")
    await stores[0].attach()
    assert await stores[0].transact_with_retry(next_id, "p|a|s")
    await until(paused.is_closed)


async def test_a_graphs_checkpoints_take_any_text_and_outlast_a_restart(start_postgres):
    class State(TypedDict):
        text: str

    def restart(state):
        database.sql("""CREATE SEQUENCE calls; CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF nextval('public.calls') = 1 THEN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(9); END IF;
            RETURN NEW; END $$;
            CREATE TRIGGER die BEFORE INSERT ON once.checkpoints FOR EACH ROW EXECUTE FUNCTION die()""")
        return {"text": "a\0b"}

    database, thread = start_postgres(), {"configurable": {"thread_id": "t"}}
    database.sql("CREATE SCHEMA once")
    async with AsyncExitStack() as resources:
        checkpoints = await open_checkpoints(StoreSettings(store=database.url), Path(), resources)
        graph = StateGraph(State).add_node(restart).set_entry_point("restart").compile(checkpoints.saver)
        await graph.ainvoke({"text": "restart"}, thread, durability="sync")
        assert (await graph.aget_state(thread)).values == {"text": "a\0b"}
    assert "terminating connection" in (database.folder / "log").read_text()


@pytest.mark.parametrize("new_store", ["postgres", "redis"], indirect=True)
async def test_a_database_that_is_said_to_be_restored_runs_nothing_again(serve, fakes):
    server = await serve(agent={"on_crash": "resume"})
    for text in ("block", "queued"):
        await server.deliver(fakes.feishu.message(text))
    await until(lambda: server.runs)
    assert "stop it first" in (await server.cli("store", "restored", "--yes")).err
    await server.kill()
    assert (await server.cli("store", "restored", "--yes")).code == 0
    await server.start()
    await server.deliver(fakes.web.message("new", wait=30))
    assert (server.runs, await server.states()) == (["block", "new"], ["interrupted", "interrupted", "done"])
