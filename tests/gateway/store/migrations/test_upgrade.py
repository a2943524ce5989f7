"""A store that an earlier release itself wrote, and was killed on, opens whole."""

import json
import sqlite3

import msgspec
import pytest
import redis

from gateway.model.documents import FORMAT
from tests.support.endpoint import Endpoint
from tests.support.pgbouncer import pgbouncer
from tests.support.platforms import Delivery
from tests.support.releases import AGENT, COMMITS, GRAPH, kill
from tests.support.shop import code, openings
from tests.support.waiting import until


async def type_as_told(server, fake, text, **where):
    """Type an answer. If the same question comes again, type it once more, with the code."""

    async def shown():
        return await fake.replies(server, where.get("chat", "chat1"))

    before = openings(await shown())
    await server.deliver(fake.message(text, **where))
    await server.quiet()
    if "To answer" in (last := (await shown())[-1]) and openings([last])[0] in before:
        await server.deliver(fake.message(f"{text} {code(last)}", **where))
        await server.quiet()


@pytest.mark.every_store(but="postgres")
async def test_format_1_in_mid_flight(configure, start_release, fakes):
    server = configure(agent={"type": "python", "handler": f"{AGENT}:handle", "on_crash": "resume"})
    old, web, feishu, whatsapp = await start_release(1, server), fakes.web, fakes.feishu, fakes.whatsapp
    paid = await server.deliver(web.message("charge 42", wait=30))
    for text in ("hang first", "ask A", "ask B"):
        await server.deliver(feishu.message(text, group=True, thread_id="omt_1"))
    server.open_gate()
    await feishu.sees(5)
    for name in ("gate", "hanging"):
        (server.folder / name).unlink()
    (server.folder / "effects").write_text("".join(f"{effect}\n" for effect in server.effects if len(effect) != 32))
    await server.deliver(web.message("bill", chat="bill", wait=30))
    whatsapp.script.append((429, {}, {"Retry-After": "2"}))
    for text in ("put off", "hang", "queued"):
        await server.deliver(whatsapp.message(text))
    await until(lambda: len(server.events("reply_sent")) == 8)
    await until(lambda: len(server.effects) == 4 and server.events("reply_postponed"))
    await until((server.folder / "hanging").exists)

    refusal = await server.cli("messages", "list")
    assert (refusal.code, "older gateway" in refusal.err, (await server.cli("check")).code) == (2, True, 0)
    kill(old)
    server.open_gate()
    await server.start()

    for delivery in (paid, web.message("charge 42", wait=30)):
        await server.deliver(delivery)
    await type_as_told(server, web, "yes", chat="bill")
    await until(lambda: server.actions("--state", "unknown"))
    (unknown,) = await server.actions("--needs-person")
    assert (await server.cli("actions", "resolve", unknown["id"], "--done")).code == 0
    (stopped,) = await server.messages("--state", "interrupted")
    assert (await server.cli("messages", "retry", stopped["id"])).code == 0  # its sender has written since
    await server.quiet()
    for text in ("yes", "Ada", "yes", "Bo"):
        await type_as_told(server, feishu, text, group=True, thread_id="omt_1")

    run_id = next(effect for effect in server.effects if len(effect) == 32)
    assert sorted(server.effects) == sorted(["charge 42", "before A", "before B", "went A", "went B", run_id, run_id])
    assert await web.replies(server) == ["ch_42"] * 2
    assert openings(await web.replies(server, "bill"))[-2:] == ["it costs 900", "Pay it?"]
    assert [text for text in feishu.shown if text[1:5] == " is "] == ["A is Ada", "B is Bo"]
    assert [text[:7] for text in whatsapp.shown[:3]] == ["re: put", "working", "I was i"]
    assert sorted(whatsapp.shown[3:]) == ["re: hang", "re: queued"]


@pytest.mark.every_store
async def test_an_upgrade_that_is_tried_on_a_copy_raises_no_alarm_in_the_original(
    configure, start_release, fakes, snapshot, tmp_path
):
    agent = {"type": "python", "handler": f"{AGENT}:handle"}
    old = await start_release(3, server := configure(agent=agent))
    await server.deliver(fakes.web.message("charge 42", wait=30))
    await until(lambda: server.events("reply_sent"))
    (await snapshot(server))(copy := configure(agent=agent, folder=tmp_path / "staging"))
    await (await copy.start()).deliver(fakes.web.message("charge 43", wait=30))
    kill(old)
    assert (await server.start()).events("store_rewound") == []


async def test_tables_that_a_pooler_led_into_public_are_not_left_behind(
    configure, start_release, start_postgres, fakes
):
    database = start_postgres()
    ignored = (
        "search_path,synchronous_commit,default_transaction_isolation,idle_in_transaction_session_timeout,jit,"
        "tcp_user_timeout,tcp_keepalives_idle,lock_timeout,enable_seqscan,enable_bitmapscan,enable_sort,plan_cache_mode"
    )
    async with pgbouncer(database, ignore_startup_parameters=ignored) as url:
        server = configure(store=url, agent={"type": "python", "handler": f"{AGENT}:handle"})
        old = await start_release(2, server)
        await server.deliver(fakes.web.message("charge 42", wait=30))
        kill(old)
    server.config["store"] = database.url
    server.save()
    for command in (["check"], ["serve"], ["messages", "list"]):
        result = await server.cli(*command)
        assert (result.code, "Set postgres.schema: public" in result.err) == (2, True)
    server.config["postgres"] = {"schema": "public"}
    await server.start()
    await server.deliver(fakes.web.message("charge 42", wait=30))
    assert (server.effects, await fakes.web.replies(server)) == (["charge 42"], ["ch_42"] * 2)
    assert (await configure(store=database.url).cli("serve")).code == 2  # a replica whose file was forgotten


@pytest.mark.parametrize(("new_store", "format"), [("redis", 1), ("postgres", 2)], indirect=["new_store"])
async def test_earlier_decisions_and_actions_are_in_the_audit_trail(configure, start_release, fakes, format):
    server = configure(agent={"type": "python", "handler": f"{AGENT}:handle"})
    old = await start_release(format, server)
    for text in ("ask A", "yes"):
        await server.deliver(fakes.web.message(text, wait=30))
    await until(lambda: len(server.events("reply_sent")) == 3)
    kill(old)
    before, decision, go = (await server.cli("audit", "--json")).rows[::-1]
    assert (decision["outcome"], decision["shown"]) == ("approved", "checking A\n\nGo A?")
    assert (before["decision"], go["name"], go["decision"]) == ("", "go", decision["id"])
    assert go["decided_by"] == decision["by"] != ""


@pytest.mark.every_store
async def test_format_2_in_mid_flight(configure, start_release, fakes):
    server = configure(agent={"type": "python", "handler": f"{AGENT}:handle"}, account={"buttons": True})
    old, web, feishu, dingtalk = await start_release(2, server), fakes.web, fakes.feishu, fakes.dingtalk

    async def post(text, chat):
        return await (await server.post(web.message(text, chat=chat, wait=30))).json()

    async def call(step, **body):
        path, token = server.journal("tokens")[0].split()
        call = Delivery(f"{path}/{step}", json.dumps(body).encode(), {"Authorization": f"Bearer {token}"})
        return await (await server.post(call)).json()

    for count, fake in ((1, feishu), (1, dingtalk), (2, dingtalk)):
        await server.deliver(fake.message(f"claim {fake.name} {count}", group=True, sender="eve"))
        await fake.sees(count)
    await post("ask A", "a")
    (pause := server.folder / "pause").touch()  # so that "ask B" is queued, and not taken as the answer to "Name?"
    for text in ("yes", "ask B"):
        await server.deliver(web.message(text, chat="a"))
    pause.unlink()
    await until(lambda: "went A" in server.effects)
    for text, chat in (("file", "f"), ("ask C", "c"), ("yes", "c")):
        await post(text, chat)
    await post("hi", "z")
    await server.deliver(web.message("remote", chat="r"))
    await until(lambda: server.journal("tokens"))
    assert (await call("actions", name="mail"))["call"]
    await server.send(web.address("s"), "news", "k", wait=30)
    await server.deliver(feishu.recall("overtaken"))
    await server.deliver(web.message("hang", chat="h"))
    await until((server.folder / "hanging").exists)

    refusal = await server.cli("messages", "list")
    assert (refusal.code, "older gateway" in refusal.err, (await server.cli("check")).code) == (2, True, 0)
    kill(old)
    server.open_gate()
    await until(lambda: succeeds(server.cli("messages", "list")))  # a shared store takes a moment to miss it
    await server.start()

    held_code = code(dingtalk.shown[1].buttons["Yes"].replace("%23", " "))
    for delivery in (
        feishu.tap(feishu.shown[0], "Yes"),
        feishu.message("never runs", id="overtaken"),
        dingtalk.tap(dingtalk.shown[0], "Yes", group=True),
        dingtalk.message(f"yes {held_code}", group=True),
    ):
        await server.deliver(delivery)
    mail = await call("actions", name="mail")
    assert mail["status"] == 409
    (started,) = [action for action in await server.actions() if action["name"] == "mail"]
    assert (await call(f"actions/{started['id']}", state="done"), await call("finish", reply="mailed")) == ({}, {})
    assert [(await server.send(web.address("s"), text, "k")).status for text in ("news", "other")] == [202, 422]
    await server.quiet()
    await post("Cy", "c")  # free text needs no code
    await server.quiet()
    assert (await web.replies(server, "c"))[-1] == "C is Cy"
    for text, chat in (("Ada", "a"), ("yes", "a"), ("Bo", "a"), ("yes", "f")):
        await type_as_told(server, web, text, chat=chat)

    paid = ["paid feishu 1", "paid dingtalk 1", "paid dingtalk 2"]
    effects = sorted(effect for effect in server.effects if len(effect) != 32)
    assert effects == sorted([*paid, "drawn", *(f"{step} {name}" for step in ("before", "went") for name in "ABC")])
    assert [text for text in await web.replies(server, "a") if text[1:5] == " is "] == ["A is Ada", "B is Bo"]
    assert [(await web.replies(server, chat))[-1] for chat in "frs"] == ["drawn once", "mailed", "news"]
    assert {message["text"]: message["state"] for message in await server.messages() if message["state"] != "done"} == {
        "hang": "interrupted",
        "never runs": "cancelled",
    }


async def succeeds(command):
    return (await command).code == 0


@pytest.mark.parametrize("format", COMMITS)
@pytest.mark.exhaustive(after=1)
async def test_history_and_graph_threads(configure, start_release, fakes, listen, tmp_path, format):
    endpoint, web = Endpoint(), fakes.web
    endpoint.origin = await listen(endpoint.routes)
    model = configure(agent=endpoint.agent("openai"), folder=tmp_path / "model")
    graph = configure(agent={"type": "langgraph", "graph": f"{GRAPH}:graph"}, folder=tmp_path / "graph")
    for server, texts in ((model, ["one"]), (graph, ["one", "ask"])):
        old = await start_release(format, server)
        for text in texts:
            await server.deliver(web.message(text, wait=30))
        kill(old)
        await server.start()
    await model.deliver(web.message("two", wait=30))
    assert [message["content"] for message in endpoint.body(1)["messages"]] == ["one", "answer 1", "two"]
    for text in ("Ada", *["Ada"] * (format == 1), "Oslo"):  # format 1 knew a graph's question in another way
        await graph.deliver(web.message(f"{text} {await open_code(graph)}"))
        await graph.quiet()
    assert (await web.replies(graph))[-1] == "one+ask+Ada+Oslo"


async def open_code(server):
    (waiting,) = [message for message in await server.messages() if message["state"] == "waiting"]
    return (await server.admin(f"/api/messages/{waiting['id']}"))["questions"][-1]["code"]


@pytest.mark.every_store
async def test_a_running_gateway_that_meets_a_newer_format_writes_nothing(serve, fakes, request):
    server = await serve()
    first = await server.deliver(fakes.web.message("hi", wait=30))

    def set_format(number):
        if "redis" in server.config:
            redis.from_url(server.config["store"]).set(f"{{{server.config['redis']['prefix']}}}:format", number)
        elif "postgres" in server.config:
            schema = server.config["postgres"]["schema"]
            request.getfixturevalue("shared_postgres").sql(f"UPDATE {schema}.format SET number = {number}")
        else:
            sqlite3.connect(server.folder / "gateway.db").execute(f"PRAGMA user_version = {number}").connection.close()

    set_format(FORMAT + 1)
    assert [(await server.post(delivery)).status for delivery in (first, fakes.web.message("new"))] == [503, 503]
    set_format(FORMAT)
    assert [message["duplicates"] for message in await server.messages()] == [0]


async def test_a_field_that_is_not_known_is_not_stripped(serve, fakes):
    server = await serve()
    first = await server.deliver(fakes.web.message("hi", wait=30))
    with sqlite3.connect(server.folder / "gateway.db") as db:
        record = msgspec.msgpack.decode(db.execute("SELECT doc FROM records").fetchone()[0])
        db.execute("UPDATE records SET doc = ?", [msgspec.msgpack.encode(record | {"later": 1})])
    assert (await server.post(first)).status == 503
    await server.deliver(fakes.feishu.message("others go on"))
    assert b"later" in db.execute("SELECT doc FROM records ORDER BY id").fetchone()[0]
    db.close()
