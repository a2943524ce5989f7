"""Alerts, backups, erasure and the rotation of secrets."""

import asyncio
import sqlite3
import time
from contextlib import closing

import pytest

from gateway.admin import alerts
from tests.support import child
from tests.support.platforms import HANG_UP
from tests.support.waiting import until

GRAPH = {"type": "langgraph", "graph": "tests.support.graph:graph"}
QUICK = (child.patch, alerts.__name__, "LOOK_EVERY", 0.05)


@pytest.mark.every_store
async def test_a_digest_goes_once_at_a_bounded_rate_with_no_text_and_not_about_itself(configure, fakes, new_store):
    store = new_store()
    config = {**store, "alerts": {"to": "whatsapp/main:user:15550009999", "every": 2}}
    servers = [await configure(**config).start(QUICK) for _ in range(1 if store["store"] == "gateway.db" else 2)]
    fakes.whatsapp.script += [None, HANG_UP]
    for count in (1, 2):
        for _ in range(count):
            await servers[0].deliver(fakes.feishu.message("raise private words"))
        await fakes.whatsapp.sees(count)
    await asyncio.sleep(2.5)
    first, second = fakes.whatsapp.shown
    assert ("feishu/main, failed messages: 1" in first, "failed messages: 3" in second) == (True, True)
    assert "private" not in first + second


async def test_a_restored_backup_repeats_nothing(serve, fakes, tmp_path):
    server, fake = await serve(agent={"on_crash": "resume"}), fakes.feishu
    await server.deliver(fake.message("go on", chat="asked"))
    await fake.sees(1)
    fakes.dingtalk.down = True
    for delivery in (fake.message("pay global 7"), fake.message("work"), fakes.dingtalk.message("hi")):
        await server.deliver(delivery)
    await server.reaches("waiting", "running", "queued", "done")
    assert (await server.cli("store", "backup", tmp_path / "copy.db")).code == 0
    server.open_gate()
    later = await server.deliver(fake.message("work later"))
    await server.deliver(fake.message("yes", chat="asked"))
    await until(lambda: len(server.effects) == 4)
    assert "stop it first" in (await server.cli("store", "restore", tmp_path / "copy.db")).err
    await server.kill()

    fakes.dingtalk.down, before = False, (server.runs, [*fake.shown])
    assert (await server.cli("store", "restore", tmp_path / "copy.db")).code == 0
    await server.start()
    await server.crash()
    await server.deliver(later)
    await server.quiet()
    assert await server.states() == ["interrupted"] * 3 + ["done", "stale"]
    assert [action["state"] for action in await server.actions("--needs-person")] == ["unknown"] * 2
    assert (server.runs, fake.shown, fakes.dingtalk.shown) == (*before, [])
    (charge,) = [action for action in await server.actions() if action["name"] == "charge"]
    assert "waits for a retry" in (await server.cli("actions", "resolve", charge["id"], "--done")).out
    assert (await server.states())[1] == "interrupted"
    await server.deliver(fake.message("new", at=time.time() + 1))
    await until(lambda: "re: new" in fake.shown)


async def test_a_backup_holds_the_checkpoints_and_serves_when_it_is_copied(serve, fakes, tmp_path):
    server = await serve(agent=GRAPH)
    await server.deliver(fakes.web.message("a", wait=30))
    (elsewhere := tmp_path / "elsewhere").mkdir()
    await server.cli("store", "backup", elsewhere / "gateway.db")
    assert (elsewhere / "gateway.db").stat().st_mode & 0o777 == 0o600
    copy = await serve(agent=GRAPH, folder=elsewhere)
    await copy.deliver(fakes.web.message("b", wait=30))
    assert await fakes.web.replies(copy) == ["a", "a+b"]


def stored(folder):
    return b"".join(file.read_bytes() for file in folder.glob("gateway*.db*"))


@pytest.mark.every_store
async def test_erasing_a_person_leaves_their_keys_and_everyone_else(serve, fakes, tmp_path):
    server, fake = await serve(), fakes.dingtalk
    server.open_gate()
    theirs = [fake.message(text) for text in ("remember SECRET", "pay global 7", "go SECRET")]
    for delivery in (*theirs, fake.message("SECRET too", chat="team", group=True)):
        await server.deliver(delivery)
    await server.deliver(fake.message("stays", chat="team", group=True, sender="bo"))
    await server.send("dingtalk/main:user:ada", "your SECRET result", "k1")
    await server.quiet()
    assert (await server.cli("erase", "--sender", "ada")).code == 1
    erased = await server.cli("erase", "--sender", "ada", "--yes")
    assert "Erased 4 messages" in erased.out, erased.err
    if server.config["store"] == "gateway.db":
        assert (erased.code, b"SECRET" in stored(tmp_path), b"stays" in stored(tmp_path)) == (0, False, True)
    assert "SECRET" not in str([await server.messages(), await server.actions()])
    runs = server.runs
    for delivery in (*theirs, fake.message("pay global 7"), fake.message("remember again")):
        await server.deliver(delivery)
    await server.quiet()
    assert (server.runs, server.effects) == ([*runs, "pay global 7", "remember again"], ["charge 7"])
    assert fake.shown[-1] == "after 2"  # the question and the answer of one turn


@pytest.mark.every_store
async def test_a_question_that_is_erased_with_its_approver_takes_no_yes_and_is_asked_afresh(serve, fakes):
    server, web = await serve(), fakes.web
    await server.deliver(web.message("manager web/main:user:boss", chat="ada"))
    await until(lambda: web.replies(server, "boss"))
    assert "1 more replies" in (await server.cli("erase", "--sender", "boss", "--yes")).out
    await server.quiet()
    assert await web.replies(server, "boss") == ["Refund?"]
    await server.send("web/main:user:boss", "Coffee?", "k")
    await server.quiet()
    await server.deliver(web.message("yes", chat="boss"))
    await server.quiet()
    assert (await web.replies(server, "boss"), server.effects) == (["Refund?", "Coffee?", "Refund?"], [])


@pytest.mark.parametrize("agent_now", [GRAPH, {"type": "echo"}])
async def test_erasing_a_person_removes_their_graph_threads(serve, fakes, tmp_path, agent_now):
    server = await serve(agent=GRAPH)
    for text, chat in (("SECRET", "ada"), ("stays", "bo")):
        await server.deliver(fakes.web.message(text, chat=chat, wait=30))
    server.config["agent"] = agent_now
    server.save()
    assert (await server.cli("erase", "--sender", "ada", "--yes")).code == 0
    assert b"SECRET" not in stored(tmp_path)
    await server.deliver(fakes.web.message("too", chat="bo", wait=30))
    assert (await fakes.web.replies(server, "bo"))[-1] == "stays+too"


async def test_an_idle_graph_thread_expires_and_one_in_use_does_not(serve, fakes, tmp_path):
    def threads():
        with closing(sqlite3.connect(tmp_path / "gateway-checkpoints.db")) as db:
            return {thread for (thread,) in db.execute("SELECT thread_id FROM checkpoints")}

    server = await serve(agent={**GRAPH, "thread_ttl": 1})
    await server.deliver(fakes.web.message("block", chat="busy"))
    await server.deliver(fakes.web.message("a", chat="idle", wait=30))
    await until(lambda: threads() == {"web|main|busy"})


async def test_either_of_two_secrets_is_taken(configure, channel):
    server = configure(send={"token": ["new-s3cret", "send-s3cret"]}, admin={"token": ["new-s3cret", "admin-s3cret"]})
    account = server.config["channels"][channel.name]["main"]
    rotated = {"token", "client_secret", "verification_token", "encrypt_key", "verify_token"} & account.keys()
    for name in rotated | ({"app_secret"} if channel.name == "whatsapp" else set()):
        account[name] = ["new-s3cret", account[name]]
    await server.start()
    await server.deliver(channel.message("hello"))
    await server.quiet()
    assert await channel.replies(server) == ["re: hello"]
    assert (await server.send("web/main:chat:a", "hi", "k")).status == 202
    assert "gateway_backlog" in await server.admin("/metrics")


async def test_erasing_takes_nothing_of_a_namesake_or_of_a_group_that_was_tapped_in(serve, fakes):
    server, fake = await serve(feishu={"buttons": True}), fakes.feishu
    for delivery in (fakes.dingtalk.message("mine", sender="1001"), fakes.web.message("stays", chat="1001")):
        await server.deliver(delivery)
    for text, sender in (("stays", "bo"), ("go on", "ada")):
        await server.deliver(fake.message(text, chat="team", group=True, sender=sender))
    await server.deliver(fake.tap((await fake.sees(2))[1], "Yes", chat="team"))
    await server.quiet()
    assert "give --provider" in (await server.cli("erase", "--sender", "1001", "--yes")).err
    for person in (("1001", "--provider", "dingtalk"), ("ou_ada",)):
        assert (await server.cli("erase", "--sender", *person, "--yes")).code == 0
    assert [reply["text"] for reply in await server.actions() if reply["text"]] == ["re: stays"] * 2


async def test_a_backup_overwrites_only_a_backup(serve, tmp_path):
    server = await serve()
    names = ("gateway.db-wal", "config0.yaml", "copy.db", "copy.db")
    assert [(await server.cli("store", "backup", tmp_path / name)).code for name in names] == [1, 1, 0, 0]


async def test_failed_replies_are_resent_together_and_unknown_ones_are_not(serve, fakes):
    server, fake = await serve(), fakes.whatsapp
    fake.script += [(400, {"error": {"code": 131047}})] * 2 + [HANG_UP]
    for text in "abc":
        await server.deliver(fake.message(text))
        await server.quiet()
    assert "Queued 2 replies" in (await server.cli("actions", "resend-replies", "--yes")).out
    assert await fake.sees(3) == ["re: c", "re: a", "re: b"]
    assert "Dismissed 1 reply" in (await server.cli("actions", "dismiss-replies", "--yes")).out


@pytest.mark.every_store
async def test_a_phone_number_is_found_however_it_was_punctuated(serve, fakes):
    server = await serve()
    for chat in ("+1 555-010-0111", "+1 555-010-0112"):
        await server.deliver(fakes.web.message("hi", chat=chat, wait=30))
    assert len(await server.messages("--sender", "+15550100111")) == 1
    await server.deliver(
        fakes.web.message("hi", chat="sms:+1 555-010-0111", sender="+1 555-010-0111", group=True, wait=30)
    )
    assert "Erased 2 messages" in (await server.cli("erase", "--sender", "+15550100111", "--yes")).out
