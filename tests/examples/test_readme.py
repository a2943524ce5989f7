"""Both READMEs, and the guides to the TTL and to testing, run as written."""

import os
import re
import shlex
import shutil
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from gateway.testing import Chat
from tests.support import child
from tests.support.model import calling, said
from tests.support.pages import ROOT, blocks, exchanges, settings, shell, steady
from tests.support.platforms import Visitor
from tests.support.process import Server, command, forked


@pytest.fixture
async def prepare(tmp_path, http):
    """Makes a gateway from a page's configuration, with these environment variables."""
    servers = []

    def prepare(config, **env):
        servers.append(server := Server(tmp_path, http, config))
        server.env |= env
        return server

    yield prepare
    for server in servers:
        await server.kill()


async def test_the_first_screen_drops_a_duplicate(prepare, tmp_path):
    (console,) = blocks("README.md", "console")
    assert blocks("README.zh-CN.md", "console") == [console]
    demo = settings((ROOT / "examples/demo.yaml").read_text())
    server = await prepare(demo | {"server": {}}, WEB_TOKEN="demo").start()
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/demo-token").write_text("demo\n")
    ((script, shown),) = exchanges(console)
    printed = await shell(server, f'curl() {{ command curl -sS "$@"; }}\n{script}')  # no meter, as on a terminal
    assert steady(printed) == steady(shown)


async def test_the_tool_bot_refunds_after_the_managers_yes(prepare, tmp_path, model, fakes):
    def refunds():
        with closing(sqlite3.connect(shop / "shop.db")) as db:
            return db.execute("SELECT order_id, amount FROM refunds").fetchall()

    (shop := tmp_path / "examples/helpdesk").mkdir(parents=True)
    shutil.copy(ROOT / "examples/helpdesk/shop.py", shop)
    refund = {"order": "A-1001", "amount": 40, "reason": "it leaks"}
    model.script = [calling(("list_orders", {})), calling(("refund", refund)), said("Refunded.")]
    config, _ = blocks("README.md", "yaml")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    server = await prepare(settings(config), WEB_TOKEN="web-s3cret", MODEL_URL=f"{model.origin}/v1", PATH=path).start()
    customer = await Visitor(server).arrive()
    await customer.say("refund A-1001, it leaks")
    await server.quiet()
    (question,) = await fakes.web.replies(server, "manager")
    assert (question.splitlines()[0], refunds()) == ("May I run this? `shop refund`", [])
    await fakes.web.approve(server, "manager")
    await server.quiet()
    assert ((await customer.replies())[-1], refunds()) == ("Refunded.", [("A-1001", 40)])


async def test_the_guarded_agent_of_the_guide_opens_one_ticket(prepare, tmp_path, monkeypatch):
    (shop := tmp_path / "examples/helpdesk").mkdir(parents=True)
    shutil.copy(ROOT / "examples/helpdesk/shop.py", shop)
    env = {"WEB_TOKEN": "web-s3cret", "CODER_TOKEN": "mcp-s3cret"}
    (short := prepare(settings(blocks("README.md", "yaml")[1]), **env)).save()
    assert f"{short.url}/mcp/coder" in (await short.cli("check")).out
    (config,) = blocks("docs/channels/mcp.md", "yaml")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    server = await prepare(settings(config), PATH=path, **env).start()
    monkeypatch.setenv("CODER_TOKEN", env["CODER_TOKEN"])
    exec(*blocks("docs/channels/mcp.md", "python"), page := {})
    first, second = [await page["open_ticket"](f"{server.url}/mcp/coder") for _ in range(2)]
    assert not first.is_error and second.content[:-1] == first.content
    with closing(sqlite3.connect(shop / "shop.db")) as db:
        assert db.execute("SELECT count(*) FROM tickets").fetchall() == [(1,)]


@pytest.mark.parametrize("name", ["feishu", "dingtalk"])
async def test_the_chinese_quick_start_echoes(name, prepare, fakes):
    fake = getattr(fakes, name)
    (config,) = [settings(text) for text in blocks("README.zh-CN.md", "yaml") if name in text]
    (script,) = [text for text in blocks("README.zh-CN.md", "sh") if name.upper() in text]
    export, check, serve = (shlex.split(line, comments=True) for line in script.splitlines())
    variables = [assignment.partition("=")[0] for assignment in export[1:]]
    config["channels"][name]["main"]["api_base"] = fake.origin
    server = prepare(config, **{each: fake.settings()[each.lower().removeprefix(f"{name}_")] for each in variables})
    checked = await server.cli(*check[1:])
    assert (checked.code, serve) == (0, ["gateway", "serve"]), checked
    await server.start()
    await fake.socket.connected()
    await fake.socket.deliver(fake.event("你好", "m1", "chat1", "ada", time.time(), False))
    assert await fake.sees(1) == ["你好"]


async def test_the_ttl_guide_prints_what_it_shows(tmp_path):
    (config,) = blocks("docs/ttl.md", "yaml")
    (path := tmp_path / "config.yaml").write_text(config)
    env = dict.fromkeys(re.findall(r"\$\{(\w+)", config), "value")
    ((line, shown),) = exchanges(*blocks("docs/ttl.md", "console"))
    checked = await command(tmp_path, *shlex.split(line)[1:], "-c", path, env=env)
    assert (checked.code, steady(checked.out)) == (0, steady(shown))


async def test_the_tests_of_the_testing_guide_pass(tmp_path):
    (tmp_path / "test_claims.py").write_text(*blocks("docs/testing.md", "python"))
    (script,) = blocks("docs/testing.md", "sh")
    result = await forked(tmp_path, child.run_pytest, tmp_path, *shlex.split(script.splitlines()[-1])[1:])
    assert result.code == 0, result.out


async def test_a_chat_can_take_only_named_answers():
    async with Chat(lambda message, run: run.approve("Pay?"), answers={"named_only": True}) as chat:
        await chat.say("go")
        assert "To answer, send" in (await chat.say("yes"))[0]
