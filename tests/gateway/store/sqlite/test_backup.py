"""Backing up a SQLite store, and restoring it."""

import asyncio
import sqlite3
import stat
import sys
import time

import pytest

from gateway.store.sqlite.drafts import draft_folder
from tests.support.releases import AGENT
from tests.support.waiting import until
from tests.support.world import World

GRAPH = {"type": "langgraph", "graph": "tests.support.graph:graph"}


async def test_a_restored_backup_repeats_nothing(serve, fakes, tmp_path):
    server, fake = await serve(agent={"on_crash": "resume"}), fakes.feishu
    await server.deliver(fakes.web.message("go on", chat="asked", wait=30))
    fakes.dingtalk.down = True
    for delivery in (fake.message("pay global 7"), fake.message("work"), fakes.dingtalk.message("hi")):
        await server.deliver(delivery)
    await server.reaches("waiting", "running", "queued", "done")
    assert (await server.cli("store", "backup", tmp_path / "copy.db")).code == 0
    server.open_gate()
    later = await server.deliver(fake.message("work later"))
    await server.deliver(fakes.web.message("yes", chat="asked"))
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


async def test_a_restored_message_that_waited_has_its_journal_and_asks_again(serve, fakes, tmp_path):
    server, web = await serve(agent={"type": "python", "handler": f"{AGENT}:handle"}), fakes.web
    for text in ("twice it", "Ada"):
        await server.deliver(web.message(text, wait=30))
    await server.quiet()
    assert (await server.cli("store", "backup", tmp_path / "copy.db")).code == 0
    await server.stop()
    assert (await server.cli("store", "restore", tmp_path / "copy.db")).code == 0
    await server.start()
    await server.reaches("interrupted", "done")
    assert (await server.cli("messages", "retry", (await server.messages())[0]["id"])).code == 0
    for answer in ("Ada", "yes"):
        await server.quiet()
        (waiting,) = await server.messages("--state", "waiting")
        asked = (await server.admin(f"/api/messages/{waiting['id']}"))["questions"][-1]
        await server.deliver(web.message(f"{answer} {asked['code']}"))
    await server.quiet()
    assert (server.effects, (await web.replies(server))[-1]) == (["it: greet", "it: pay"], "paid")


async def test_a_backup_holds_the_checkpoints_and_serves_when_it_is_copied(serve, fakes, tmp_path):
    server = await serve(agent=GRAPH)
    await server.deliver(fakes.web.message("a", wait=30))
    (elsewhere := tmp_path / "elsewhere").mkdir()
    await server.cli("store", "backup", elsewhere / "gateway.db")
    assert (elsewhere / "gateway.db").stat().st_mode & 0o777 == 0o600
    copy = await serve(agent=GRAPH, folder=elsewhere)
    await copy.deliver(fakes.web.message("b", wait=30))
    assert await fakes.web.replies(copy) == ["a", "a+b"]


async def test_a_backup_overwrites_only_a_backup(serve, tmp_path):
    server = await serve()
    names = ("gateway.db-wal", "config0.yaml", "copy.db", "copy.db")
    assert [(await server.cli("store", "backup", tmp_path / name)).code for name in names] == [1, 1, 0, 0]


async def test_the_file_is_private_and_a_plain_copy_of_a_live_store_can_be_restored(serve, fakes):
    server = await serve()
    delivery = await server.deliver(fakes.feishu.message("hi"))
    await server.quiet()
    assert {
        stat.S_IMODE(path.stat().st_mode) for path in server.folder.glob("gateway.db*") if path.suffix != ".lock"
    } == {0o600}
    with sqlite3.connect(server.folder / "gateway.db") as db:
        db.execute("VACUUM INTO ?", (str(server.folder / "backup.db"),))
    await server.stop()
    assert (await server.cli("store", "restore", server.folder / "backup.db")).code == 0
    await server.start()
    await server.deliver(delivery)
    assert [message["duplicates"] for message in await server.messages()] == [1]
    assert server.events("store_rewound")


KILLED_MIDWAY = """
import os, sys
from pathlib import Path
from gateway.store.sqlite import backup
os.replace = lambda *paths: os.killpg(0, 9)
getattr(backup, sys.argv[1])(*map(Path, sys.argv[2:]))
"""


@pytest.mark.parametrize("command", ["write", "restore"])
async def test_a_backup_or_restore_that_is_killed_leaves_no_partial_copy(tmp_path, command):
    async with World(tmp_path, None) as world:
        (folder := tmp_path / "backups").mkdir()
    arguments = ("-c", KILLED_MIDWAY, command, world.store.path, folder / "copy.db")
    process = await asyncio.create_subprocess_exec(sys.executable, *arguments, start_new_session=True)
    assert await process.wait() == -9
    await until(lambda: {file.name for file in folder.iterdir()} <= {"copy.db.lock"})


def test_what_a_power_cut_left_is_deleted_by_the_next_backup_but_one_under_way_is_not(tmp_path):
    with draft_folder(tmp_path) as under_way:
        (abandoned := tmp_path / ".gateway-partial-x" / "files").mkdir(parents=True)
        (abandoned / "store").touch()
        with draft_folder(tmp_path):
            assert (under_way.exists(), abandoned.parent.exists()) == (True, False)
    assert [*tmp_path.iterdir()] == []
