"""The helpdesk, as `make helpdesk` runs it: a customer on the shop's page, a colleague, and a manager."""

import asyncio
import os
import re
import runpy
import shutil
import sqlite3
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from subprocess import PIPE
from types import SimpleNamespace

import pytest
from aiohttp import web
from playwright.async_api import expect

from tests.support.platforms import Visitor
from tests.support.process import Server
from tests.support.waiting import free_port, until

ROOT = Path(__file__).parents[2]
expect.set_options(timeout=30_000)


@pytest.fixture
async def helpdesk(tmp_path, http):
    folder = shutil.copytree(ROOT / "examples/helpdesk", tmp_path / "helpdesk", ignore=shutil.ignore_patterns("*.db*"))
    port = free_port()
    env = os.environ | {"PORT": str(port), "WEB_TOKEN": "t", "MODEL_URL": "", "PYTHONPATH": str(ROOT)}
    env["SHOP_PORT"] = str(free_port())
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


def link_for(role, welcome):
    return re.search(rf"the {role} at (\S+)", welcome)[1]


async def signed_in(site, welcome):
    customer, response = Visitor(site), await site.http.get(f"{link_for('customer', welcome)}chat-token")
    customer.headers = {"Authorization": f"Bearer {await response.text()}"}
    return customer


async def hears(customer, words, times=1):
    async def has_heard():
        return sum(words in reply for reply in await customer.replies()) == times

    await until(has_heard)


@pytest.mark.long
async def test_the_helpdesk_looks_up_opens_a_ticket_and_refunds_once_after_a_yes(helpdesk):
    def rows(query):
        with closing(sqlite3.connect(helpdesk.shop)) as db:
            return db.execute(query).fetchall()

    welcome = await read_until(helpdesk.terminal, "You are the manager")
    assert "scripted stand-in" in welcome
    customer = await signed_in(helpdesk.site, welcome)
    await customer.say("my orders")
    await hears(customer, "A-1001: kettle")
    assert "Scripted stand-in" in (await customer.replies())[0]
    await customer.say("ticket: the lamp is late")
    await hears(customer, "Ticket T-1")

    await customer.say("refund A-1002")
    await read_until(helpdesk.terminal, r"yes [0-9A-Z]{5}")
    await customer.say("forget it")
    await read_until(helpdesk.terminal, "withdrawn")
    await hears(customer, "I have withdrawn your request.")
    await customer.say("refund A-1002, it wobbles")
    code = re.search(r"yes (\w{5})", await read_until(helpdesk.terminal, r"yes [0-9A-Z]{5}"))[1]
    helpdesk.terminal.stdin.write(f"no {code}, tighten the screws\n".encode())
    await hears(customer, "our manager has declined the refund: tighten the screws")

    await customer.say("refund A-1002, a leg is broken")
    question = await read_until(helpdesk.terminal, answer := r"yes [0-9A-Z]{5}")
    assert ("a leg is broken" in question, "Ada Park" in question, rows("SELECT * FROM refunds")) == (True, True, [])
    helpdesk.terminal.stdin.write(b"yes\n")
    await read_until(helpdesk.terminal, "A bare yes or no decides nothing")
    helpdesk.terminal.stdin.write(f"{re.search(answer, question)[0]}\n".encode())
    await hears(customer, "Refund R-1")
    await customer.say("refund a-1002 again")
    await hears(customer, "Refund R-1", times=2)
    await customer.say("refund A-1001, it leaks")
    await hears(customer, "Refund R-2")
    assert not re.search("Not called|Not done|Do not try", str(await customer.replies()))
    assert rows("SELECT order_id, amount FROM refunds") == [("A-1002", 400), ("A-1001", 40)]
    assert rows("SELECT problem FROM tickets") == [("ticket: the lamp is late",)]


@pytest.mark.long
@pytest.mark.exhaustive
async def test_a_signed_in_customer_is_refunded_on_the_shops_page_and_reaches_a_colleague(helpdesk, browser):
    welcome = await read_until(helpdesk.terminal, "You are the manager")
    shop, console = await browser.new_page(), await browser.new_page()
    await shop.goto(link_for("customer", welcome))
    await shop.click("#once-chat button")
    chat = shop.frame_locator("#once-chat iframe")

    async def say(text, answer):
        await chat.locator("#text").fill(text)
        await chat.locator("#text").press("Enter")
        await expect(chat.locator("#log")).to_contain_text(answer)

    await expect(chat.locator("#greeting")).to_contain_text("Hello!")
    await say("refund A-1001, it leaks", "Refund R-1")
    await say("I want a person", "I have called a person")
    await console.goto(link_for("colleague", welcome))
    await console.click("#tab-conversations")
    await console.locator(".queue .row", has_text="Ada Park").click()
    await console.fill("textarea", "Bo here. How can I help?")
    await console.press("textarea", "Enter")
    await expect(chat.locator("#log")).to_contain_text("Bo here.")
    await console.get_by_role("button", name="Give back").click()
    await expect(chat.locator("#log")).to_contain_text("writing to the bot again")

    await shop.reload()
    await expect(shop.locator("tr", has_text="A-1001").locator("td").last).to_have_text("€40")
    await shop.get_by_text("Sign in as Sam").click()
    await expect(shop.locator("h1")).to_contain_text("Sam")
    await say("orders", "A-1003")
    await expect(chat.locator("#log")).not_to_contain_text("A-1001")


async def test_the_managers_terminal_resumes_its_stream_and_repeats_a_line_under_its_key(listen, http, capsys):
    manager, cursors, keys = runpy.run_path(str(ROOT / "examples/helpdesk/manager.py")), [], []

    async def events(request):
        cursors.append(request.query["after"])
        return web.Response(text=f'id: {len(cursors)}\ndata: {{"text": "question {len(cursors)}"}}\n\n')

    async def message(request):
        keys.append(request.headers["Idempotency-Key"])
        return web.Response(status=202 if keys[1:] else 503)

    url = await listen([web.get("/web/events", events), web.post("/web", message)]) + "/web"
    printing = asyncio.create_task(manager["print_replies"](http, url))
    await manager["post"](http, url, "yes K7M2Q")
    await until(lambda: len(cursors) > 2)
    printing.cancel()
    assert cursors[:3] == ["0", "1", "2"] and keys == [keys[0]] * 2 and "question 2" in capsys.readouterr().out


@pytest.mark.long
@pytest.mark.exhaustive
async def test_the_helpdesks_own_tests_pass_in_a_copy(tmp_path):
    folder = shutil.copytree(ROOT / "examples/helpdesk", tmp_path / "helpdesk", ignore=shutil.ignore_patterns("*.db*"))
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    tests = await asyncio.create_subprocess_exec(sys.executable, "-m", "pytest", cwd=folder, env=env, stdout=PIPE)
    output, _ = await tests.communicate()
    assert tests.returncode == 0 and b"3 passed" in output, output.decode()
