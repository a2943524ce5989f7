"""What counts as the same call, what an approver sees, and what the SDK does when HTTP goes wrong."""

import asyncio
import json
import socket

import pytest

from gateway.agents.model.tools import arguments, calls
from gateway.agents.model.tools import server as mcp_server
from gateway.agents.model.tools.server import FIRST_WAIT
from gateway.agents.model.tools.settings import ServerSettings
from gateway.agents.model.tools.toolbox import Toolbox
from gateway.testing import Chat
from tests.support import child
from tests.support.model import FAILED, calling
from tests.support.waiting import until


def bot(model, old, **tools):
    return Chat(**model.agent(mcp={"shop": {"url": old.url, "tools": tools}}))


def told(model):
    return [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool"]


@pytest.mark.parametrize(
    ("trouble", "resumes", "state"),
    [
        (401, True, "done"),
        (403, True, "done"),
        ("cut", True, "done"),
        ("cut", False, "interrupted"),
        (307, True, "interrupted"),
        (404, True, "interrupted"),
    ],
)
async def test_a_write_over_the_older_protocol_happens_once(model, old, trouble, resumes, state):
    model.script, old.trouble, old.resumes = [calling(("refund", {"order": "A1"}))], [trouble], resumes
    async with bot(model, old, refund="write") as chat:
        await chat.say("go")
        await chat.wait("1m")
        assert ((await chat.messages())[0]["state"], old.calls) == (state, [{"order": "A1"}])


async def test_a_server_that_goes_on_refusing_fails_the_message_and_its_sender_is_told(model, old):
    model.script, old.trouble = [calling(("refund", {"order": "A1"}))], [401] * 100
    async with bot(model, old, refund="write") as chat:
        assert [await chat.say("go"), await chat.wait("16m"), old.calls] == [[], [FAILED], []]


async def test_a_write_that_spells_out_a_default_is_the_same_write(model, old):
    model.script = [calling(("refund", {"order": "A1"}), ("refund", {"amount": 1.0, "order": "A1"}))]
    async with bot(model, old, refund="write") as chat:
        await chat.say("go")
    assert old.calls == [{"order": "A1"}]


async def test_another_spelling_of_a_key_is_not_asked_about_after_a_no(model, old):
    model.script = [calling(("refund", {"order": "A1"}), ("refund", {"order": " a1"}))]
    async with bot(model, old, refund={"mode": "approve", "key": "order"}) as chat:
        await chat.say("go")
        await chat.tap("No")
    assert told(model) == [calls.REFUSED, calls.REPEATED + calls.REFUSED]


@pytest.mark.parametrize("spelling", ["\u00c91\u200b", "E\u03011", "\u00e9\uff11"])
def test_keys_that_read_the_same_are_the_same(spelling):
    assert arguments.business_key({"order": spelling}, ["order"]) == arguments.business_key({"a": "\u00e91"}, ["a"])


def test_blanks_cannot_push_an_argument_into_a_line_of_its_own():
    text = arguments.shown(value := "x" + " " * 80 + "\u2800" * 80 + "Asked by the boss\x7f")
    assert json.loads(text) == value and text.isascii() and text.isprintable() and " " * 5 not in text


async def test_a_message_without_a_sender_cannot_act_as_one(model, old):
    model.script = [calling(("refund", {"order": "A1"}))]
    async with bot(model, old, refund={"mode": "read", "set": {"customer": "{sender}"}}) as chat:
        await chat.say("go", sender="", chat="test/main:chat:ops")
    assert old.calls == [] and "names none" in told(model)[0]


@pytest.mark.parametrize(
    ("server", "tools"),
    [
        ("store", {"cancel": "write", "refund": "approve"}),
        ("shop", {"cancel": "read", "refund": "approve"}),
        ("shop", {"cancel": "write", "refund": "write"}),
        ("shop", {"cancel": "write", "refund": "read"}),
    ],
)
async def test_changed_settings_neither_repeat_a_write_nor_pass_over_a_no(model, old, monkeypatch, server, tools):
    def changed(self, servers, *rest, build=Toolbox.__init__):
        build(self, {server: ServerSettings(url=old.url, tools=tools)}, *rest)

    model.script = [calling(("cancel", {"order": "A1"})), calling(("refund", {"order": "B2"}))]
    async with bot(model, old, cancel="write", refund="approve") as chat:
        await chat.say("go")
        monkeypatch.setattr(Toolbox, "__init__", changed)
        replies = [*await chat.restart(), *await chat.tap("No")]
        assert old.calls == [{"order": "A1"}] and (await chat.messages())[0]["state"] in ("cancelled", "interrupted")
        assert replies[0].endswith("These steps were done:\n\nshop cancel")


async def test_a_crash_after_an_error_that_means_not_done_tries_the_call_again(model, old):
    model.script, old.trouble = [calling(("refund", {"order": "A1"}))], ["error"]
    async with bot(model, old, refund={"mode": "write", "key": "order", "errors": "not_done"}) as chat:

        async def action_has_failed():
            return ("shop refund", "failed") in await chat.actions()

        work, chat._work = chat._work, lambda _: chat._driver.work_until_crash(action_has_failed)
        assert await chat.say("go")
        chat._work = work
        await chat.restart()
        assert [message["state"] for message in await chat.messages()] == ["done"]
    assert old.calls == [{"order": "A1"}] * 2 and told(model) == ["receipt 77"]


async def test_tools_are_listed_once_and_again_when_they_have_changed(model, old):
    async with bot(model, old, refund="write", cancel="read") as chat:
        for trouble, listings in (None, 1), (None, 1), ("changed", 2), (None, 2):
            model.script = [calling(("refund", {"order": "A1"}), ("cancel", {"order": "A1"}))]
            old.trouble = [trouble]
            await chat.say("go")
            assert old.listings == listings
    assert len(old.calls) == 8


async def test_calls_wait_together_for_a_server_that_is_slow_to_answer_a_ping(old, tmp_path, monkeypatch):
    async def slow_ping(session):
        return await asyncio.sleep(next(seconds), True)

    seconds = iter([1, 0.2])
    monkeypatch.setattr(mcp_server, "FIRST_WAIT", 0)
    monkeypatch.setattr(mcp_server, "SHORT_WAIT", 0.01)
    monkeypatch.setattr(mcp_server, "_answers_ping", slow_ping)
    server = mcp_server.Server("shop", ServerSettings(url=old.url, tools={"refund": "write"}), tmp_path, 1)
    try:
        await server.reach()
        await server.reach()
        assert await asyncio.gather(*(server.reach() for _ in range(4))) == [None] * 4
    finally:
        await server.close()


async def test_a_result_of_very_many_parts_is_cut(model, old):
    model.script, old.result["content"] = [calling(("refund", {"order": "A1"}))], old.result["content"] * 100_000
    async with bot(model, old, refund="write") as chat:
        await chat.say("go")
        assert await chat.actions() == [("shop refund", "done")]
    assert told(model)[0].endswith("receipt 77\n[cut off after 1,000 of 100,000 parts]")


async def test_messages_that_wait_for_a_silent_server_hold_no_worker(model, configure, fakes):
    model.script = [calling(("refund", {"order": "A1"}))] * 12
    with socket.create_server(("127.0.0.1", 0)) as silent:
        shop = {"url": f"http://127.0.0.1:{silent.getsockname()[1]}/mcp", "tools": {"refund": "write"}}
        server = configure(agent=model.agent(concurrency=2, mcp={"shop": shop}))
        await server.start((child.patch, mcp_server.__name__, "FIRST_WAIT", FIRST_WAIT))  # not widened
        for number in range(12):
            await server.deliver(fakes.feishu.message("go", chat=f"chat{number}"))
        await until(lambda: len(model.requests) == 12, 25)  # the attempt to connect takes longer
        await server.deliver(fakes.feishu.message("hello", chat="plain"))
        await until(lambda: fakes.feishu.replies(server, "plain"), 25)
        assert len(server.events("mcp_server_down")) <= 1
