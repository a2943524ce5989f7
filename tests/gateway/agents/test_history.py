"""An agent's history is the conversation as the person saw it."""

import re

import pytest

from gateway.ledger.inbox.conversations import NO_MESSAGE, Sent, _interleaved, _latest
from gateway.ledger.inbox.turns import GOES_ON, STOPPED
from gateway.model.documents import Turn
from gateway.testing import Chat
from tests.support.endpoint import PNG
from tests.support.model import said


async def offers(message, run, call_next):
    if message.sender != "shop":
        return await call_next(message, run)
    return await run.send("test/main:user:ada", message.text)


@pytest.mark.parametrize("kind", ["openai", "langgraph"])
async def test_a_send_is_in_the_history_once_and_in_order_until_new(model, monkeypatch, kind):
    monkeypatch.setenv("MODEL_URL", model.origin)
    graph = {"type": "langgraph", "graph": "tests.support.langchain_agents:plain"}
    async with Chat(middleware=[offers], **(model.agent() if kind == "openai" else graph)) as chat:
        await chat.say("hi")
        await chat.say("Refund?", sender="shop")
        for text in ("yes please", "thanks", "/new", "hello"):
            await chat.say(text)
    assert model.prompts[2:] == [
        ["hi", "answer 1", NO_MESSAGE, "Refund?", "yes please", "answer 2", "thanks"],
        ["hello"],
    ]


async def test_each_member_of_a_group_may_have_a_history_of_their_own(model):
    async with Chat(**model.agent(group_history="each")) as chat:
        for sender, text in [("ada", "1"), ("bo", "2"), ("bo", "/new"), ("ada", "3")]:
            await chat.say(text, sender=sender, chat="test/main:chat:g")
    assert model.prompts[1:] == [["bo: 2"], ["ada: 1", "answer 1", "ada: 3"]]


async def test_an_unknown_user_field_is_dropped_and_a_filtered_history_suggests_new(model):
    unknown = {"message": {"detail": [{"type": "extra_forbidden", "loc": ["body", "user"]}]}}
    model.script = [(422, unknown), said("a"), (400, {"error": {"code": "content_filter"}})]
    async with Chat(**model.agent()) as chat:
        assert await chat.say("1") == ["a"]
        assert "/new" in (await chat.say("2"))[0]
    assert ["user" in request for request in model.requests] == [True, False, False]


@pytest.mark.every_store
async def test_a_later_turn_has_the_picture_and_the_time(serve, fakes, endpoint):
    agent = endpoint.agent("openai", vision=True, system_prompt="It is {now}.")
    server, fake = await serve(agent=agent, timezone="Asia/Kolkata"), fakes.dingtalk
    fake.files["code"] = PNG
    await server.deliver(fake.message("", msgtype="picture", content={"downloadCode": "code"}))
    await server.deliver(fake.message("What is the total on it?"))
    await fake.sees(2)
    system, earlier, *_ = endpoint.body(1)["messages"]
    assert re.fullmatch(r"It is \w+ [\d-]+ [\d:]+ \(UTC\+0530\)\.", system["content"])
    assert earlier["content"][1]["type"] == "image_url"


async def test_a_send_that_was_refused_or_erased_is_not_in_the_history(serve, fakes, endpoint):
    server, fake = await serve(agent=endpoint.agent("openai")), fakes.whatsapp
    await server.deliver(fake.message("hi"))
    await fake.sees(1)
    fake.script.append((400, {"error": {"code": 131026}}))
    for text in ("refused", "shown"):
        await server.cli("send", fake.address(), text, "--key", text)
    await server.quiet()
    await server.deliver(fake.message("yes"))
    await server.quiet()
    assert [one["content"] for one in endpoint.body(1)["messages"]][2:] == [NO_MESSAGE, "shown", "yes"]
    assert (await server.cli("erase", "--sender", fake.address().rpartition(":")[2], "--yes")).code == 0
    await server.deliver(fake.message("again"))
    await server.quiet()
    assert [one["content"] for one in endpoint.body(2)["messages"]] == ["again"]


async def test_a_send_of_mentions_alone_leaves_no_empty_answer_for_a_model_to_refuse(model):
    async def calls(message, run, call_next):
        if message.sender != "shop":
            return await call_next(message, run)
        return await run.send("test/main:chat:g", mention=["ada"])

    async with Chat(middleware=[calls], **model.agent()) as chat:
        await chat.say("call her", sender="shop")
        await chat.say("here", chat="test/main:chat:g")
    assert model.prompts == [["ada: here"]]


def test_a_send_within_a_long_turn_does_not_push_out_the_history():
    turns = [Turn(1, "hi", "ok"), Turn(4, "report", "word " * 6000, record_id=2_000_000)]
    kept = _latest(_interleaved(turns, [Sent(3, "id", "offer " * 500)]))
    assert [(turn.said, turn.answered[:5]) for turn in kept] == [("hi", "ok"), ("report", "offer")]


async def test_a_handlers_history_has_what_waits_fails_and_is_stopped_in_order():
    seen = []

    async def handle(message, run):
        match message.text:
            case "ask":
                await run.reply("One moment.")
                decision = await run.decide("Pay?", to="test/main:user:boss")
                return f"No: {decision.reason}"
            case "fail":
                raise ValueError
            case "sleep":
                await run.sleep("1d")
        seen[:] = [turn["content"] for turn in await run.history()]
        return "Seen."

    async with Chat(handle, commands=True) as chat:
        await chat.say("sleep")
        await chat.say("/stop")
        await chat.say("ask")
        (failed,) = await chat.say("fail")
        code = re.search(r"“no (\w+)”", str(await chat.say("yes", sender="boss")))[1]
        await chat.say(f"no {code}, too dear", sender="boss")
        await chat.say("look")
    assert seen == ["sleep", STOPPED, "ask", "One moment.", "fail", failed, GOES_ON, "No: too dear"]
