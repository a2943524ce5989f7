"""Three gateway processes on one real PostgreSQL, or Redis."""

import asyncio
import contextlib
import itertools
import random
import signal

import pytest

from tests.support.balancer import balance
from tests.support.platforms import HANG_UP, read_events
from tests.support.waiting import free_port, until

LEASE = 2


@pytest.fixture(params=["postgres", "redis"])
def database(request):
    return request.getfixturevalue(f"start_{request.param}")()


@pytest.fixture
def replicas(serve, database):
    async def replicas(count=3, store=database.url, **config):
        return [
            await serve(store=store, redis={"lease": LEASE}, postgres={"lease": LEASE}, **config) for _ in range(count)
        ]

    return replicas


async def kill_replicas(servers, database):
    for server in servers[:2]:
        await server.kill()
        await asyncio.sleep(0.3)
    await servers[0].start()


async def pause_a_replica(servers, database):
    servers[0].send_signal(signal.SIGSTOP)
    await asyncio.sleep(LEASE * 2)
    servers[0].send_signal(signal.SIGCONT)


async def kill_the_database(servers, database):
    database.kill()
    await asyncio.sleep(LEASE * 2)
    await asyncio.to_thread(database.start)


@pytest.mark.long
@pytest.mark.parametrize(
    ("database", "fault"),
    [
        ("postgres", kill_replicas),
        ("postgres", kill_the_database),
        ("redis", pause_a_replica),
        ("postgres", pause_a_replica),
        ("redis", kill_replicas),
        ("redis", kill_the_database),
    ],
    indirect=["database"],
)
@pytest.mark.exhaustive(after=1)
async def test_nothing_is_doubled_or_lost_and_order_is_kept(replicas, database, fakes, fault):
    servers, fake, choose = await replicas(), fakes.feishu, random.Random(1)
    sent = {chat: [f"{chat}-{number:02}" for number in range(20)] for chat in "abcdef"}

    async def talk(chat):
        for name in sent[chat]:
            await balance(servers, fake.message(f"slow {name}", chat=chat), choose)

    talking = asyncio.gather(*map(talk, sent))
    await fake.sees(20)
    await fault(servers, database)
    await talking
    await servers[2].quiet()

    messages = await servers[2].messages()
    done = {message["text"].split()[1] for message in messages if message["state"] == "done"}
    troubled = [message for message in messages if message["state"] != "done"]
    assert len(messages) == 120
    assert all(message["state"] == "interrupted" and message["needs_person"] for message in troubled)
    assert not troubled or fault in (kill_replicas, pause_a_replica)
    assert sum("interrupted" in text for text in fake.shown) == len(troubled)
    assert len(set(servers[0].runs)) == len(servers[0].runs)
    for chat, names in sent.items():
        expected = [name for name in names if name in done]
        assert [text for text in fake.shown if text.startswith(f"{chat}-")] == expected
        assert [name for name in servers[0].effects if name[0] == chat and name in done] == expected


@pytest.mark.exhaustive(after=1)
async def test_a_lease_is_renewed_for_as_long_as_the_agent_runs(replicas, fakes):
    first, second = await replicas(2)
    await first.deliver(fakes.feishu.message("block"))
    await second.deliver(fakes.feishu.message("next"))
    await asyncio.sleep(LEASE * 2)
    assert await first.states() == ["running", "queued"]
    first.open_gate()
    assert await fakes.feishu.sees(2) == ["unblocked", "re: next"]


async def test_a_replica_that_wakes_up_is_fenced(replicas, fakes):
    (sleeper,) = await replicas(1)
    await sleeper.deliver(fakes.feishu.message("stages"))
    await until(lambda: sleeper.events("reply_sent"))
    sleeper.send_signal(signal.SIGSTOP)
    (other,) = await replicas(1)
    await other.reaches("interrupted")
    other.open_gate()
    sleeper.send_signal(signal.SIGCONT)
    await until(lambda: sleeper.events("fenced"))
    await other.quiet()
    assert (other.effects, await other.states(), len(fakes.feishu.shown)) == (["first"], ["interrupted"], 2)


async def test_replies_answers_and_statuses_may_land_on_any_replica(replicas, fakes):
    a, b, c = await replicas()
    async with fakes.web.stream(c) as stream:
        await read_events(stream)
        texts = []
        for server, text in ((a, "price"), (b, "yes")):
            await server.deliver(fakes.web.message(text))
            texts += [event["data"]["text"] for event in await until(lambda: read_events(stream))]
    assert texts == ["Pay 10?", "paid 10"]

    fakes.whatsapp.script.append(HANG_UP)
    await a.deliver(fakes.whatsapp.message("hi"))
    (reply,) = await until(lambda: a.actions("--state", "unknown"))
    await b.deliver(fakes.whatsapp.status("delivered", biz_opaque_callback_data=reply["id"]))
    assert await c.actions("--needs-person") == []


@pytest.mark.exhaustive(after=1)
async def test_while_the_database_is_away_webhooks_get_503_and_an_outcome_waits(replicas, database, fakes):
    first, second = await replicas(2)
    await first.deliver(fakes.feishu.message("pay global 42"))
    await until(lambda: first.effects)
    database.kill()
    first.open_gate()
    assert [(await first.post(fakes.feishu.message("hi"))).status, (await second.get("/readyz")).status] == [503, 503]
    assert "gateway_store_up 0.0" in await first.admin("/metrics")
    assert (await first.cli("messages", "list")).code == 3
    await asyncio.sleep(LEASE * 2)
    await asyncio.to_thread(database.start)
    assert await fakes.feishu.sees(1) == ["paid ch_42"]
    assert ((await first.get("/readyz")).status, first.effects) == (200, ["charge 42"])


async def test_a_command_whose_response_is_lost_takes_effect_once(replicas, database, fakes):
    """A proxy lets each commit reach the database, and cuts the connection instead of answering every other one."""
    commits = itertools.count()

    async def proxy(client_reader, client_writer):
        reader, writer = await asyncio.open_connection("127.0.0.1", database.port)
        cut = False

        async def upstream():
            nonlocal cut
            while data := await client_reader.read(2**20):
                is_commit = (b"}:commit:" in data and b"PUBLISH" in data) or data.endswith(b"COMMIT\0")
                cut = cut or (is_commit and next(commits) % 2 == 1)
                writer.write(data)

        sending = asyncio.create_task(upstream())
        with contextlib.suppress(ConnectionError):
            while (data := await reader.read(2**20)) and not cut:
                client_writer.write(data)
        sending.cancel()
        client_writer.close()
        writer.close()

    async with await asyncio.start_server(proxy, "127.0.0.1", port := free_port()):
        (server,) = await replicas(1, store=database.url.replace(str(database.port), str(port)))
        await balance([server, server], fakes.whatsapp.message("work"), random)
        assert (await fakes.whatsapp.sees(2))[1] == "sent receipt"
        await until(lambda: len(server.events("reply_sent")) == 2)
        await server.kill()
        assert (server.runs, server.effects, len(fakes.whatsapp.shown)) == (["work"], ["mail"], 2)
        assert {action["state"] for action in await server.actions()} == {"done"}
    assert next(commits) >= (14 if database.url.startswith("redis") else 6)


async def test_a_graph_that_wakes_without_its_lease_starts_no_node_and_costs_no_turn(serve, fakes, start_postgres):
    agent = {"type": "langgraph", "graph": "tests.support.graph:graph"}
    config, web = {"store": start_postgres().url, "postgres": {"lease": LEASE}, "agent": agent}, fakes.web
    sleeper = await serve(**config)
    await sleeper.deliver(web.message("pause"))
    await until(lambda: sleeper.runs)
    other = await serve(**config)
    await other.reaches("interrupted")
    await other.deliver(web.message("a", wait=30))
    sleeper.send_signal(signal.SIGCONT)
    await until(lambda: sleeper.events("fenced"))
    await sleeper.stop()
    await other.deliver(web.message("b", wait=30))
    assert (other.effects, (await web.replies(other))[-1]) == ([], "pause+a+b")
