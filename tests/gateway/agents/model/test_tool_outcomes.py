"""A call is made as its yes and its sender allow, and is reported as it went, whatever else befalls its message."""

from functools import partial

import pytest

from gateway import Message
from gateway.agents.model import OpenAI
from gateway.agents.model.tools import calls
from gateway.agents.model.tools.server import Server
from gateway.agents.served.tools import Visit
from tests.support.mcp_client import TOKEN, Answer
from tests.support.model import calling
from tests.support.shop import BOSS, code

TOOLS = {"refund": {"mode": "approve", "to": "chat/main:user:boss"}, "cancel": {"mode": "write", "key": "order"}}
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


async def call(chat, name, given):
    """Call as a client does, and let the gateway work."""
    (tools,) = [agent._tools for agent in chat.gateway.agents.values() if agent.settings.type == "mcp"]
    caller = Message(provider="mcp", account_id="coder", session_key="-", id="-", sender="ada", channel="mcp/coder")
    result = await tools.call(Visit(caller), name, {**given})
    await chat.work()
    return Answer(result.model_dump(by_alias=True))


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


async def test_a_request_is_still_open_in_a_thread_that_branches_from_it(chat, model, old):
    model.script = [calling(REFUND), calling(WITHDRAW)]
    await chat.say("Refund it")
    await chat.say("Forget it", thread="in0", thread_root="in0")
    await answer(chat, "yes")
    assert old.calls == [] and "waiting for approval" in str(model.prompts[1])


async def test_a_sender_whose_id_has_changed_can_withdraw_their_request(chat, model, old):
    model.script = [calling(REFUND), calling(WITHDRAW)]
    await chat.say("Refund it", sender="phone", session_key="phone", by_sender=True)
    await chat.say("Forget it", sender="uid", session_key="uid", sender_aliases=["phone"], by_sender=True)
    await answer(chat, "yes")
    assert old.calls == []


@pytest.mark.parametrize("then", [REFUND, WITHDRAW])
async def test_a_request_stays_open_if_its_server_did_not_take_the_call(chat, model, old, then):
    model.script = [calling(REFUND), calling(then)]
    await chat.say("Refund it")
    await fail_unsent(chat, old, answer(chat, "yes"))
    await chat.say("Well?")
    assert told(model)[-1].startswith(calls.OPEN if then == REFUND else "Withdrawn")


async def test_a_client_is_told_that_an_operator_may_retry_a_call_that_was_not_taken(chat, old):
    await fail_unsent(chat, old, call(chat, *CANCEL))
    assert (await call(chat, *CANCEL)).state == "failed"


async def test_a_recall_ends_the_request_of_a_message_that_has_failed(chat, model, old):
    model.script = [calling(REFUND), calling(REFUND)]
    await chat.say("Refund it")
    await fail_unsent(chat, old, answer(chat, "yes"))
    await chat.say("", recalls="in0")
    await chat.say("Refund it after all")
    await answer(chat, "yes")
    assert len(old.calls) == 1


@pytest.mark.parametrize("dismissed", [False, True])
async def test_the_model_is_told_that_a_restore_has_left_a_request_in_doubt(chat, model, dismissed):
    model.script = [calling(REFUND)]
    await chat.say("Refund it")
    await chat.restore()
    if dismissed:
        await chat.operations.change_message("dismiss", (await chat.messages())[0]["id"])
    await chat.say("Was it paid?")
    assert "unknown whether" in told(model)[0]


async def test_a_served_call_that_had_failed_before_a_restore_is_in_doubt(chat, old):
    await call(chat, *REFUND)
    await fail_unsent(chat, old, answer(chat, "yes"))
    await chat.restore()  # it may have been retried since the backup
    assert (await call(chat, *WITHDRAW)).text.startswith("Nothing was withdrawn")
    for days in (0, 100):
        await chat.purge(after=days * 86400)
        assert (await call(chat, *REFUND)).state == "unknown"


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


async def test_a_keyed_call_that_was_cancelled_in_doubt_stays_unknown(chat, old, monkeypatch):
    async def cancelled_meanwhile(*args, send=Server.call):
        await chat.operations.change_message("cancel", (await chat.messages())[0]["id"])
        return await send(*args)

    monkeypatch.setattr(Server, "call", cancelled_meanwhile)
    old.trouble = [500]
    await call(chat, *CANCEL)
    await chat.purge(after=100 * 86400)
    await call(chat, *CANCEL)
    assert ((await call(chat, *CANCEL)).state, await chat.states()) == ("unknown", ["cancelled"])


async def test_the_request_of_a_failed_message_outlasts_the_history(chat, model, old):
    model.script = [calling(REFUND), calling(REFUND)]
    await chat.say("Refund it")
    await fail_unsent(chat, old, answer(chat, "yes"))
    await chat.purge(after=100 * 86400)
    await chat.say("Refund it")
    await answer(chat, "yes")
    await chat.retry()
    assert len(old.calls) == 1
