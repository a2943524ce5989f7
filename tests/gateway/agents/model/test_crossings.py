"""Tools, the `mcp` channel, budgets and the other APIs, each with an older feature."""

import asyncio

import pytest

from gateway import Attachment, Reading
from gateway.testing import Chat
from tests.support.mcp_client import call, with_account
from tests.support.model import calling, said
from tests.support.model_apis import SIGNATURE, THOUGHT, Anthropic, Says
from tests.support.waiting import at_noon, until, zone_at_noon

REFUND = {"mode": "approve", "to": "feishu/main:chat:ops", "by": ["ou_boss"], "key": "order"}
BOSS = {"chat": "ops", "sender": "boss", "group": True}
GUARD = """
async def guard(message, run, call_next):
    return "You are barred." if message.sender == "bo" else f"{await call_next(message, run)} Have a nice day."
"""
USAGE = {"usage": {"prompt_tokens": 90, "completion_tokens": 10}}


@pytest.fixture
async def claude(listen):
    claude = Anthropic()
    claude.origin = await listen(claude.routes)
    return claude


async def test_a_move_takes_calls_and_budgets_along(configure, fakes, model, old, tmp_path):
    server = configure(agent=model.agent(budget={"person": 100}), feishu={"buttons": True}, timezone=zone_at_noon())
    await with_account(server, {"url": old.url, "tools": {"refund": REFUND, "cancel": "write"}}, wait=0.2).start()
    model.script, fake = [said("Hello.") | USAGE], fakes.feishu
    await server.deliver(fake.message("hi"))
    for tool, order in ("cancel", "A1"), ("refund", "A1"), ("refund", "B2"):
        last = await call(server, tool, "ada", order=order)
    question = next(text for text in await fake.sees(3) if "A1" in text)
    await server.quiet()
    await server.stop()
    assert (await server.cli("store", "move", tmp_path / "moved.db")).code == 0
    server.config["store"] = str(tmp_path / "moved.db")
    await server.start()
    assert (await call(server, "cancel", "ada", order="A1")).call["repeat"]
    assert (await call(server, "withdraw_request", "ada", request=last.call["id"])).text.startswith("Withdrawn")
    await server.deliver(fake.tap(question, "Yes", **BOSS))
    await server.deliver(fake.message("again"))
    await server.quiet()
    assert (await call(server, "refund", "ada", order="A1")).state == "done"
    assert (len(old.calls), len(model.requests)) == (2, 1) and "usage limit" in str(fake.shown)


async def test_erasing_a_caller_closes_their_request_and_its_question(configure, fakes, old):
    server = configure(feishu={"buttons": True}, notices={"language": "zh"})
    await with_account(server, {"url": old.url, "tools": {"refund": REFUND}}, wait=0.2).start()
    await call(server, "refund", "ada", order="A1", customer="PRIVATE")
    (question,) = await fakes.feishu.sees(1)
    assert "May I" not in question and "reason" not in question
    assert (await server.cli("erase", "--sender", "ada", "--yes")).code == 0
    await server.deliver(fakes.feishu.tap(question, next(iter(question.buttons)), **BOSS))
    await server.quiet()
    assert (await call(server, "refund", "ada", order="A1", customer="PRIVATE")).state == "erased"
    assert old.calls == [] and "PRIVATE" not in str([await server.audit(), await server.actions()])


async def test_each_member_of_a_group_has_a_budget(model):
    model.script = [said("a") | USAGE, said("b") | USAGE]
    async with at_noon(Chat(**model.agent(budget={"person": 100}), notices={"language": "zh"})) as chat:
        shown = [await chat.say("hi", sender=sender, chat="test/main:chat:team") for sender in ("ada", "ada", "bo")]
    assert (shown[0], shown[2]) == (["a"], ["b"]) and not shown[1][0].isascii()


async def test_a_recall_closes_its_messages_request(model, old):
    model.script = [calling(("refund", {"order": "A1"}))]
    tools = {"refund": {"mode": "approve", "to": "test/main:user:boss"}}
    async with Chat(**model.agent(mcp={"shop": {"url": old.url, "tools": tools}})) as chat:
        await chat.say("refund it", id="first")
        await chat.say("", recalls="first")
        assert await chat.tap("Yes") == ["That question is closed."]
    assert old.calls == []


async def test_another_apis_stream_is_stopped_and_its_stored_reasoning_erased(serve, fakes, claude, old):
    server = await serve(agent=claude.agent(mcp={"shop": {"url": old.url, "tools": {"refund": "approve"}}}))
    claude.script = [Says("Forty.", pause=asyncio.Event()), Says(calls=[("refund", {"order": "A1"})])]
    await server.deliver(fakes.feishu.message("one"))
    await until(lambda: claude.requests)
    await server.deliver(fakes.feishu.message("/stop"))
    await server.reaches("cancelled", "done")
    await server.deliver(fakes.feishu.message("refund A1"))
    await server.reaches("cancelled", "done", "waiting")
    assert [(row["turns"], row["estimated_turns"]) for row in (await server.cli("usage", "--json")).rows] == [(2, 1)]

    def stored():
        return b"".join(path.read_bytes() for path in server.folder.glob("gateway.db*"))

    assert THOUGHT.encode() in stored() and THOUGHT not in str(await server.audit())
    await server.stop()
    assert (await server.cli("erase", "--sender", "ou_ada", "--yes")).code == 0
    assert THOUGHT.encode() not in stored() and SIGNATURE.encode() not in stored()


async def test_a_second_document_shortens_the_first_and_pushes_out_no_turn(model):
    async with Chat(**model.agent()) as chat:
        await chat.say("I am Ada")
        for name in ("old", "new"):
            await chat.say("see", attachments=[Attachment("file", name, name, reading=Reading("x" * 20_000 + "END"))])
        await chat.say("compare them")
    hello, old, new, _ = model.prompts[-1][::2]
    assert (hello, new[-3:]) == ("I am Ada", "END") and old.endswith("[the rest was not kept]") and len(old) > 10_000


async def test_middleware_can_refuse_a_served_call_and_the_audit_trail_has_the_tools_words(configure, old, tmp_path):
    (tmp_path / "guard.py").write_text(GUARD)
    server = configure(middleware=["./guard.py:guard"])
    await with_account(server, {"url": old.url, "tools": {"refund": "write"}}).start()
    refused, made = [await call(server, "refund", sender, order="A1") for sender in ("bo", "ada")]
    assert (refused.state, refused.text, refused["isError"]) == ("not_done", "Not called: You are barred.", True)
    assert (made.state, made.text, len(old.calls), await server.states()) == ("done", "receipt 77", 1, ["done"] * 2)
    assert [row["result"] for row in await server.audit()] == ['"receipt 77"']
