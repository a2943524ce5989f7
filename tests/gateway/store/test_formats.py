"""What a released gateway stored opens, whole, in this one. The files are never edited or made again."""

import json
import sqlite3
from pathlib import Path

import pytest
import redis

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


@pytest.mark.both_stores
async def test_format_1(configure, fakes):
    server, web = configure(), fakes.web
    restore(server)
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
