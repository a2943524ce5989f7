"""The helpdesk, as `make helpdesk` runs it: a customer on the chat page, and a manager in the terminal."""

import asyncio
import os
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from subprocess import PIPE
from types import SimpleNamespace

import pytest

from tests.support.platforms import Visitor
from tests.support.process import Server
from tests.support.waiting import free_port, until

ROOT = Path(__file__).parents[2]


@pytest.fixture
async def helpdesk(tmp_path, http):
    folder = shutil.copytree(ROOT / "examples/helpdesk", tmp_path / "helpdesk", ignore=shutil.ignore_patterns("*.db*"))
    port = free_port()
    env = os.environ | {"PORT": str(port), "WEB_TOKEN": "t", "MODEL_URL": "", "PYTHONPATH": str(ROOT)}
    demo = await asyncio.create_subprocess_exec(sys.executable, folder / "demo.py", env=env, stdin=PIPE, stdout=PIPE)
    site = SimpleNamespace(url=f"http://127.0.0.1:{port}", http=http)
    site.get, site.post = partial(Server.get, site), partial(Server.post, site)
    yield SimpleNamespace(terminal=demo, site=site, shop=folder / "shop.db")
    demo.terminate()
    assert await demo.wait() == 0


async def read_until(terminal, pattern):
    text = ""
    while not re.search(pattern, text):
        line = await asyncio.wait_for(terminal.stdout.readline(), 30)
        assert line, text
        text += line.decode()
    return text


async def hears(customer, words, times=1):
    async def has_heard():
        return sum(words in reply for reply in await customer.replies()) == times

    await until(has_heard)


@pytest.mark.long
async def test_the_helpdesk_looks_up_opens_a_ticket_and_refunds_once_after_a_yes(helpdesk):
    def rows(query):
        with closing(sqlite3.connect(helpdesk.shop)) as db:
            return db.execute(query).fetchall()

    assert "scripted stand-in" in await read_until(helpdesk.terminal, "You are the manager")
    customer = await Visitor(helpdesk.site).arrive()
    await customer.say("my orders")
    await hears(customer, "A-1001: kettle")
    assert "Scripted stand-in" in (await customer.replies())[0]
    await customer.say("ticket: the lamp is late")
    await hears(customer, "Ticket T-1")

    await customer.say("refund A-1002")
    await read_until(helpdesk.terminal, r"yes [0-9A-Z]{5}")
    await customer.say("forget it")
    await read_until(helpdesk.terminal, "withdrawn")

    await customer.say("refund A-1002, a leg is broken")
    question = await read_until(helpdesk.terminal, answer := r"yes [0-9A-Z]{5}")
    assert ("a leg is broken" in question, "visitor-" in question, rows("SELECT * FROM refunds")) == (True, True, [])
    helpdesk.terminal.stdin.write(f"{re.search(answer, question)[0]}\n".encode())
    await hears(customer, "Refund R-1")
    await customer.say("refund a-1002 again")
    await hears(customer, "Refund R-1", times=2)
    await customer.say("refund A-1001, it leaks")
    await hears(customer, "Refund R-2")
    assert rows("SELECT order_id, amount FROM refunds") == [("A-1002", 400), ("A-1001", 40)]
    assert rows("SELECT problem FROM tickets") == [("ticket: the lamp is late",)]


@pytest.mark.long
async def test_the_helpdesks_own_tests_pass_in_a_copy(tmp_path):
    folder = shutil.copytree(ROOT / "examples/helpdesk", tmp_path / "helpdesk", ignore=shutil.ignore_patterns("*.db*"))
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    tests = await asyncio.create_subprocess_exec(sys.executable, "-m", "pytest", cwd=folder, env=env, stdout=PIPE)
    output, _ = await tests.communicate()
    assert tests.returncode == 0 and b"3 passed" in output, output.decode()
