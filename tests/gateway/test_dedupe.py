"""Promises 1 to 3, and the life of a key."""

import asyncio
import sqlite3
import time

import pytest

from tests.support import child
from tests.support.waiting import until

HOUR = 3600


@pytest.mark.every_store
async def test_ten_copies_at_once_give_one_run_and_one_reply(serve, channel):
    server = await serve()
    responses = await asyncio.gather(*(server.post(channel.message("hello", id="same")) for _ in range(10)))
    await server.quiet()
    assert {response.status for response in responses} == {202 if channel.name == "web" else 200}
    assert server.runs == ["hello"]
    assert await channel.replies(server) == ["re: hello"]
    (record,) = await server.messages()
    assert (record["state"], record["duplicates"]) == ("done", 9)
    assert [line["key"] for line in server.events("duplicate")] == [record["key"]] * 9


async def test_the_same_text_under_a_new_id_runs_again(serve, channel):
    server = await serve()
    for _ in range(2):
        await server.deliver(channel.message("hello"))
    await server.quiet()
    assert await channel.replies(server) == ["re: hello"] * 2


async def test_each_channel_builds_the_documented_key(serve, fakes):
    server = await serve()
    for fake in vars(fakes).values():
        await server.deliver(fake.message("hi", id="a|b%", chat="c"))
    assert [message["key"] for message in await server.messages()] == [
        "dingtalk|dingexample01|c|a%7Cb%25",
        "feishu|cli_a1|c|a%7Cb%25",
        "web|main|c|a%7Cb%25",
        "whatsapp|200000000000002|US.c|a%7Cb%25",
    ]


async def test_copy_racing_the_first_is_not_acked_before_the_commit(serve, fakes):
    server = await serve()
    blocker = sqlite3.connect(server.folder / "gateway.db", isolation_level=None)
    blocker.execute("BEGIN IMMEDIATE")
    responses = await asyncio.gather(*(server.post(fakes.feishu.message("hi", id="same")) for _ in range(2)))
    assert [response.status for response in responses] == [503, 503]
    assert (await server.get("/readyz")).status == 503
    assert server.runs == []
    blocker.close()
    await server.deliver(fakes.feishu.message("hi", id="same"))
    assert await fakes.feishu.sees(1) == ["re: hi"]


@pytest.mark.every_store
async def test_a_ttl_from_yaml_is_obeyed_with_a_warning_and_the_new_admission_has_new_ids(serve, fakes):
    server = await serve(dedupe={"ttl": "1h"}, feishu={"ttl": "1s"})
    for pause in (1.1, 0):
        await server.deliver(fakes.feishu.message("feishu", id="same"))
        await server.deliver(fakes.whatsapp.message("whatsapp", id="same"))
        await server.quiet()
        await asyncio.sleep(pause)
    assert sorted(server.runs) == ["feishu", "feishu", "whatsapp"]
    assert fakes.feishu.shown == ["re: feishu"] * 2
    assert [line["risk"].split(":")[0] for line in server.events("short_ttl")] == ["feishu/main", "whatsapp/main"]


@pytest.mark.every_store
async def test_a_key_never_expires_while_its_message_is_unfinished(serve, fakes):
    server = await serve(account={"ttl": 0.1}, history=0.1)
    await server.deliver(fakes.web.message("block", id="same"))
    await asyncio.sleep(1.2)
    await server.deliver(fakes.web.message("block", id="same"))
    assert [(message["state"], message["duplicates"]) for message in await server.messages()] == [("running", 1)]


async def test_a_retry_seven_hours_later_after_sigkill_is_dropped(serve, fakes):
    server = await serve()
    first = await server.deliver(fakes.feishu.message("hello"))
    await server.quiet()
    await server.crash((child.shift_clock, 7 * HOUR))
    await server.deliver(first)
    await server.quiet()
    assert server.runs == ["hello"]
    assert [message["duplicates"] for message in await server.messages()] == [1]


@pytest.mark.parametrize(("name", "hours"), [("dingtalk", 24), ("feishu", 24), ("whatsapp", 8 * 24)])
async def test_a_replay_is_stale_and_runs_only_if_an_operator_says_so(serve, fakes, name, hours):
    server, fake = await serve(), getattr(fakes, name)
    await server.deliver(fake.message("delayed", at=time.time() - (hours - 1) * HOUR))
    replay = await server.deliver(fake.message("replay", at=time.time() - (hours + 1) * HOUR))
    await server.reaches("done", "stale")
    assert server.runs == ["delayed"]
    assert (await server.cli("messages", "retry", replay.id)).code == 0
    await server.reaches("done", "done")
    assert server.runs == ["delayed", "replay"]


@pytest.mark.every_store
async def test_history_is_deleted_but_what_needs_a_person_stays(serve, fakes):
    server = await serve(history=0.5, account={"ttl": 0.5}, web={"ttl": "1h"})
    fakes.whatsapp.script.append((400, {"error": {"code": 131047}}))
    for fake, text in [
        (fakes.web, "key lives"),
        (fakes.dingtalk, "raise"),
        (fakes.whatsapp, "lost"),
        (fakes.feishu, "old"),
    ]:
        await server.deliver(fake.message(text))
    await server.reaches("done", "failed", "done")
    assert [message["text"] for message in await server.messages()] == ["key lives", "raise", "lost"]
    assert await server.actions("--channel", "feishu") == []
    for message in (await server.messages())[1:]:
        assert (await server.cli("messages", "dismiss", message["key"])).code == 0
    await server.reaches("done")


@pytest.mark.parametrize(
    ("name", "allowed"),
    [
        ("whatsapp", "+1 555 000-2222"),
        ("whatsapp", "15550002222"),
        ("whatsapp", "US.ada"),
        ("dingtalk", "ada"),
        ("dingtalk", "$:LWCP_v1:$ada=="),
        ("feishu", "on_ada"),
    ],
)
async def test_allow_from_matches_any_id_and_others_are_acked_and_logged(serve, fakes, name, allowed):
    server, fake = await serve(account={"allow_from": [allowed]}), getattr(fakes, name)
    stranger = await server.deliver(fake.message("out", chat="eve", sender="eve", **{"from": "15550009999"}))
    await server.deliver(fake.message("in", chat="ada"))
    await until(lambda: fake.shown)
    assert server.runs == ["in"]
    assert [line["key"].endswith(stranger.id) for line in server.events("denied")] == [True]


async def test_it_refuses_to_start_when_aiocache_is_disabled(serve):
    server = await serve()
    await server.stop()
    server.env["AIOCACHE_DISABLE"] = "1"
    result = await server.cli("serve")
    assert (result.code, "AIOCACHE_DISABLE" in result.err) == (2, True)
