"""What sets an event apart from a chat's message: where replies go, who is asked, and what overload does."""

import asyncio

import pytest
from aiohttp import web

from gateway import File, Rate
from gateway.model.documents import StoredReply
from gateway.model.queries import Filter
from gateway.support.errors import Refused
from tests.support.platforms.hooks import Custom
from tests.support.shop import code
from tests.support.waiting import until
from tests.support.world import Platform

SENDER = Custom()


async def test_replies_go_to_the_chat_in_order_in_its_format_and_at_its_rate(hook, monkeypatch):
    async def handler(message, run):
        await run.reply("first", files=[File("a.txt", b"log")])
        return f"after {len(await run.history())}"

    monkeypatch.setattr(Platform, "format", lambda self, text: text.upper())
    monkeypatch.setattr(Platform, "rates", [Rate(3, 60, "chat")])
    world = await hook(SENDER, handler)
    await world.post(SENDER.event(id="1"), SENDER.event(id="2"))
    assert world.texts == ["FIRST", "[log]", "AFTER 0"]
    world.clock.now += 61
    await world.work()
    assert world.texts[3:] == ["FIRST", "[log]", "AFTER 2"]


async def test_an_http_agent_gets_the_event_and_its_reply_goes_to_the_chat(serve, fakes, listen):
    async def agent(request):
        posts.append((await request.json())["data"])
        return web.json_response({"pending": True})

    fakes.hook, posts = SENDER, []
    settings = {"type": "http", "url": await listen([web.post("/", agent)]), "secret": SENDER.secret}
    server = await serve(agent=settings, hook={"to": fakes.feishu.address()})
    await server.deliver(SENDER.event())
    (post,) = await until(lambda: posts)
    headers = {"Authorization": f"Bearer {post['run']['token']}"}
    async with server.http.post(f"{post['run']['url']}/finish", json={"reply": "seen"}, headers=headers) as response:
        assert response.ok
    assert (post["raw"]["title"], await fakes.feishu.sees(1)) == ("Disk is full", ["seen"])


@pytest.mark.parametrize("how", ["return", "reply", "approve"])
async def test_without_to_a_reply_is_an_error_that_says_so(hook, how):
    async def handler(message, run):
        return "hello" if how == "return" else await getattr(run, how)("hello")

    world = await hook(SENDER, handler, to=None)
    await world.post(SENDER.event())
    (message,) = await world.messages()
    assert message["needs_person"] and "set its `to`" in message["reason"]
    assert world.shown == [] and (await world.store.summary()).backlog == 0


async def test_without_to_a_handler_can_still_send_and_say_nothing(hook):
    async def handler(message, run):
        await run.send("chat/main:user:ada", "hello")
        return ""

    world = await hook(SENDER, handler, to=None)
    await world.post(SENDER.event())
    assert (world.texts, await world.states()) == (["hello"], ["done"])


async def test_a_question_that_names_nobody_fails_and_the_chat_gets_no_apology(hook):
    world = await hook(SENDER, lambda message, run: run.approve("Restart it?"))
    await world.post(SENDER.event())
    (message,) = await world.messages()
    assert message["needs_person"] and "say who may answer" in message["reason"] and world.shown == []


async def test_only_the_named_person_answers_and_later_events_do_not_wait_or_answer_or_command(hook):
    async def handler(message, run):
        if message.text == "deploy":
            return f"approved: {await run.approve('Deploy?', by=['bo', message.sender])}"
        return message.text if message.provider == "hook" else None

    world = await hook(SENDER, handler, config={"agent": {"commands": "on"}}, text="body.title")
    await world.post(SENDER.event("deploy"))
    yes = f"yes {code(world.texts[0])}"
    world.clock.now += 5
    texts = ["yes", yes, "/stop", "/new"]
    await world.post(*(SENDER.event(text, text) for text in texts))
    assert (world.texts[1:], await world.states()) == (texts, ["waiting", *["done"] * 4])
    assert "approved: True" not in await world.say(yes, sender="eve", session_key="ops", group=True)
    assert "approved: True" in await world.say(yes, sender="bo", session_key="ops", group=True)


@pytest.mark.parametrize(("platform", "person"), [("slack", "UBO"), ("telegram", "77")])
async def test_a_question_is_put_to_someone_outside_allow_from_and_their_tap_decides(
    serve, fakes, tmp_path, platform, person
):
    (tmp_path / "ask.py").write_text("async def handle(message, run):\n    return str(await run.approve('Go?'))\n")
    fakes.hook, fake = SENDER, getattr(fakes, platform)
    accounts = {"hook": {"to": f"{platform}/main:user:{person}"}, platform: {"allow_from": []}}
    server = await serve(agent={"type": "python", "handler": "./ask.py:handle"}, **accounts)
    await server.deliver(SENDER.event())
    (question,) = await fake.sees(1)
    await server.deliver(fake.tap(question, "Yes", sender="bo"))
    assert (await fake.sees(2))[1] == "True"


@pytest.mark.parametrize("limit", ["backlog", "session_backlog"])
async def test_overload_is_a_503_and_the_retry_runs(hook, limit):
    world = await hook(SENDER, config={"limits": {limit: 2}}, text="body.title")
    events = [SENDER.event(id, id) for id in "abc"]
    assert await world.post(*events, events[0]) == [200, 200, 503, 200]
    assert (await world.post(events[2]), world.texts) == ([200], ["a", "b", "c"])


async def test_refused_events_need_a_person_since_their_sender_may_never_retry(hook):
    world = await hook(SENDER, config={"limits": {"session_backlog": 1}})
    for _ in range(2):
        events = [SENDER.event(id=f"{len(world.shown)}{id}") for id in "abc"]
        assert await world.post(*events) == [200, 503, 503]
        (refusal,) = await world.messages(needs_person=True)
        assert refusal["channel"] == "hook/main" and "limits.session_backlog" in refusal["reason"]
        with pytest.raises(Refused, match="nothing to run"):
            await world.operations.change_message("retry", refusal["id"])
        await world.operations.change_message("dismiss", refusal["id"])
    assert len(world.shown) == 2


@pytest.mark.every_store
async def test_refusals_at_one_moment_leave_one_entry_for_the_operator(serve, fakes):
    fakes.hook = SENDER
    server = await serve(hook={"text": "body.title"}, limits={"backlog": 1})
    await server.deliver(SENDER.event("block"))
    answers = await asyncio.gather(*(server.post(SENDER.event(id=id)) for id in "abcd"))
    assert [answer.status for answer in answers] == [503] * 4
    assert [message["needs_person"] for message in await server.messages()].count(True) == 1


async def test_a_yes_that_is_taken_back_too_late_sends_nothing_to_the_hook(hook):
    async def restart():
        return None

    async def handler(message, run):
        if await run.approve("Restart?", by=["bo"]):
            await run.once("restart", restart)

    world, in_ops = await hook(SENDER, handler), {"sender": "bo", "session_key": "ops", "group": True}
    await world.post(SENDER.event())
    await world.say(f"yes {code(world.texts[0])}", id="yes", **in_ops)
    (notice,) = await world.say("", recalls="yes", **in_ops)
    assert notice.endswith("restart") and await world.store.page(StoredReply, Filter(needs_person=True), 5) == []


async def test_the_same_text_again_and_again_is_not_taken_for_a_loop(hook):
    world = await hook(SENDER)
    for id in range(35):
        await world.post(SENDER.event(id=str(id)))
    assert len(world.shown) == 35
