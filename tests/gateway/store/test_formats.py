"""What a released gateway stored opens, whole, in this one. The files are never edited or made again."""

import json
import sqlite3
from pathlib import Path

import pytest
import redis

from tests.support import child

STORED = Path(__file__).with_name("format_1")


def restore(server):
    if "redis" in server.config:
        with redis.from_url(server.config["store"]) as client:
            for name, key, *values in map(json.loads, STORED.with_suffix(".jsonl").read_text("utf-8").splitlines()):
                client.execute_command(name, f"{{{server.config['redis']['prefix']}}}:{key}", *values)
    else:
        db = sqlite3.connect(server.folder / "gateway.db")
        db.executescript(STORED.with_suffix(".sql").read_text("utf-8"))
        db.close()


@pytest.mark.every_store(but="postgres")
@pytest.mark.parametrize("killed_at", [None, 0, 1, 3, 6, 9])
async def test_format_1_even_if_its_migration_is_killed(configure, fakes, killed_at):
    server, web = configure(), fakes.web
    restore(server)
    if killed_at is not None:
        one_by_one = [
            (child.patch, f"gateway.store.{name}", "BATCH", 1) for name in ("migrations.format1", "redis.migrate")
        ]
        await server.start(*one_by_one, (child.die_at_write, killed_at, server.folder / "killed"))
        assert not (server.alive or server.events("listening"))
    assert await server.states() == ["done", "waiting", "interrupted", "running", "queued"]
    await server.start()
    await server.deliver(web.message("pay global 42", id="paid", chat="a"))
    await server.deliver(web.message("pay global 42", chat="a"))
    await server.deliver(web.message("yes", chat="b"))
    assert (await server.cli("actions", "resolve", "web|main|c|unsure", "--done")).code == 0
    await server.reaches("done", "done", "done", "interrupted", "done", "done", "done")
    await server.quiet()
    assert sorted(server.effects) == ["next", "went now"]
    assert await web.replies(server, "a") == ["paid ch_42"] * 2
    assert (await web.replies(server, "b"))[1:] == ["Go now?", "approved now"]
    assert (await web.replies(server, "d"))[1] == "re: 你好"
