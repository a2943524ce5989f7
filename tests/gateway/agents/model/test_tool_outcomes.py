"""A call is made as its yes and its sender allow, and is reported as it went, whatever else befalls its message."""

from functools import partial

import pytest

from gateway.agents.model import OpenAI
from gateway.agents.model.tools import calls
from gateway.agents.model.tools.server import Server
from tests.support.mcp_client import TOKEN
from tests.support.model import calling
from tests.support.shop import BOSS, code

TOOLS = {"refund": {"mode": "approve", "to": "chat/main:user:boss"}, "cancel": "write"}
REFUND, CANCEL, WITHDRAW = ("refund", {"order": "A1"}), ("cancel", {"order": "B2"}), ("withdraw_request", {})
REFUSAL = (400, {"error": {"message": "no"}})


@pytest.fixture
async def chat(world, model, old):
    """A bot with the tools, and the account `mcp/coder` with the same."""
    servers = {"shop": {"url": old.url, "tools": TOOLS}}
    channels = {"mcp": {"coder": {"token": TOKEN, "servers": servers, "wait": 0.001}}}
    chat = await world(None, agent=model.agent(mcp=servers), channels=channels)
    chat.handler = partial(OpenAI.handle, chat.gateway.agents[""])
    for agent in chat.gateway.agents.values():
        await agent.check_tools()
    return chat


async def answer(chat, word):
    question = next(text for text in reversed(chat.texts) if text.startswith("May I run"))
    return await chat.say(f"{word} {code(question)}", **BOSS)


async def fail_unsent(chat, old, begin):
    """The server answers pings and turns calls away, until the message fails."""
    old.trouble = [403] * 10
    await begin
    chat.clock.now += 3600
    await chat.work()
    old.trouble = []
    assert (await chat.states())[0] == "failed" and old.calls == []


def told(model):
    return [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool"]


@pytest.mark.parametrize("then", [REFUND, WITHDRAW])
async def test_a_request_stays_open_if_its_server_did_not_take_the_call(chat, model, old, then):
    model.script = [calling(REFUND), calling(then)]
    await chat.say("Refund it")
    await fail_unsent(chat, old, answer(chat, "yes"))
    await chat.say("Well?")
    assert told(model)[-1].startswith(calls.OPEN if then == REFUND else "Withdrawn")


async def test_a_no_to_a_question_that_is_asked_anew_stops_the_writes_that_were_planned(chat, model, old):
    model.script, old.trouble = [calling(REFUND, CANCEL)], [None, 403]
    await chat.say("Refund it")
    await answer(chat, "yes")
    await chat.restore()
    await chat.retry()
    await answer(chat, "no")
    assert (old.calls, told(model)[-1]) == ([REFUND[1]], calls.NO_MORE)


async def test_a_no_to_a_question_that_is_asked_anew_does_not_deny_the_call_that_was_made(chat, model, old):
    model.script = [calling(REFUND), REFUSAL]
    await chat.say("Refund it")
    await answer(chat, "yes")
    await chat.restore()
    await chat.retry()
    shown = await answer(chat, "no")
    assert (told(model), len(old.calls)) == (["receipt 77"], 1) and "was refused" not in str(shown)


async def test_the_model_learns_the_result_of_a_write_that_was_stopped_too_late(chat, model, old, monkeypatch):
    async def stopped_meanwhile(*args, send=Server.call):
        await chat.deliver(chat.type("/stop"))
        return await send(*args)

    monkeypatch.setattr(Server, "call", stopped_meanwhile)
    model.script = [calling(CANCEL)]
    await chat.say("Cancel it")
    await chat.say("Was it cancelled?")
    assert told(model) == ["receipt 77"]
