"""A platform's window for free-form replies."""

import time

import pytest

from gateway import NotStarted, Receipt, Retry
from gateway.admin.erasure import Person
from gateway.admin.search import needle
from gateway.model.documents import Operator, StoredReply
from tests.support.waiting import until
from tests.support.world import Platform, World

TEMPLATE = {"template": {"name": "news", "language": "en_US"}}


@pytest.mark.every_store
async def test_outside_the_window_one_template_goes_and_the_texts_wait_for_an_answer(serve, fakes):
    server, fake = await serve(whatsapp=TEMPLATE), fakes.whatsapp
    held = await server.send(fake.address(), "one", "1", wait=30)
    await server.send(fake.address(), "two", "2")
    assert ((await held.json())["state"], await fake.sees(1)) == ("waiting", ["[template news en_US]"])
    await until(lambda: server.events("reply_sent"))
    await server.crash()
    await server.deliver(fake.message("silent"))
    assert (await fake.sees(3))[1:] == ["one", "two"]


@pytest.mark.parametrize("case", ["wrote long ago", "never wrote", "the template is refused"])
async def test_what_cannot_pass_the_window_fails_with_that_cause(serve, fakes, case):
    server, fake = await serve(whatsapp=TEMPLATE if "template" in case else {}), fakes.whatsapp
    if case == "wrote long ago":
        await server.deliver(fake.message("silent", at=time.time() - 25 * 3600))
    fake.out_of_window = ["US.chat1"] if case == "never wrote" else []
    fake.script = [(404, {"error": {"code": 132001}})]
    found = await (await server.send(fake.address(), "hi", "k", wait=30)).json()
    assert (found["state"], "24-hour window" in found["reason"], fake.shown) == ("failed", True, [])
    assert [action["text"] for action in await server.actions("--needs-person")] == ["hi"]


def refusal(fake, number):
    echoed = fake.sends[number]["biz_opaque_callback_data"]
    return fake.status("failed", id=f"wamid.OUT{number}=", biz_opaque_callback_data=echoed, errors=[{"code": 131047}])


@pytest.mark.every_store
async def test_what_statuses_refuse_is_held_and_arrives_once_in_order(serve, fakes):
    server, fake = await serve(whatsapp=TEMPLATE), fakes.whatsapp
    for text in ("one", "two"):
        await server.deliver(fake.message(text))
    await until(lambda: len(server.events("reply_sent")) == 2)
    for number in (1, 0, 1):
        await server.deliver(refusal(fake, number))
    await until(lambda: len(server.events("reply_sent")) == 3)
    await server.crash()
    await server.deliver(fake.status("sent"))
    await server.deliver(fake.message("silent"))
    await fake.sees(5)
    for number in (0, 1):
        await server.deliver(refusal(fake, number))
    await server.quiet()
    assert fake.shown[2:] == ["[template news en_US]", "re: one", "re: two"]


async def test_a_window_that_stays_closed_costs_one_template(serve, fakes):
    server, fake = await serve(whatsapp=TEMPLATE), fakes.whatsapp
    fake.out_of_window = ["+15550002222"]
    await server.deliver(fake.message("hi"))
    await fake.sees(1)
    await server.deliver(fake.message("silent"))
    await until(lambda: len(server.events("reply_held")) == 2)
    assert (await (await server.send(fake.address(), "more", "k", wait=30)).json())["state"] == "waiting"
    fake.out_of_window = []
    await server.deliver(fake.message("silent"))
    shown = await fake.sees(3)
    assert (shown[0], sorted(shown[1:])) == ("[template news en_US]", ["more", "re: hi"])


@pytest.mark.every_store
async def test_a_person_gets_one_template_under_all_their_ids(serve, fakes):
    server, fake = await serve(whatsapp=TEMPLATE), fakes.whatsapp
    fake.wa_ids = {"+525550001": "5215550001"}
    await server.send("whatsapp/main:user:+52 555 0001", "a", "a", wait=30)
    await server.send("whatsapp/main:user:5215550001", "b", "b", wait=30)
    await server.deliver(fake.status("delivered", recipient_id="5215550001", recipient_user_id="US.chat1"))
    await server.send(fake.address(), "c", "c", wait=30)
    await server.deliver(fake.message("silent", **{"from": None}))
    assert sorted(await fake.sees(4)) == ["[template news en_US]", "a", "b", "c"]


async def test_a_number_that_changes_hands_does_not_make_two_people_one(serve, fakes):
    server, fake = await serve(whatsapp=TEMPLATE), fakes.whatsapp
    for chat, phone in (("ada", "15550001"), ("ada", "15550002"), ("bo", "15550001")):
        await server.deliver(fake.message("silent", chat=chat, **{"from": phone}))
    await server.send(fake.address("ada"), "for Ada", "k", wait=30)
    assert [send["to"] for send in fake.sends] == ["+15550002"]


async def test_erasing_a_person_erases_what_their_invitation_was_filled_with(tmp_path, monkeypatch):
    monkeypatch.setattr(Platform, "window", 86400)
    monkeypatch.setattr(Platform, "invites", True)

    async def handler(message, run):
        await run.send("chat/main:user:bo", "Your test was positive")

    async def invitation(self, reply):
        return "template"

    async def variables():
        return [
            reply.variables
            async for reply in world.store.every(StoredReply, [needle("invitation")])
            if reply.kind == "invitation"
        ]

    monkeypatch.setattr(Platform, "invite", invitation)
    async with World(tmp_path, handler) as world:
        await world.say("tell him")
        assert await variables() == [{"text": "Your test was positive", "name": ""}]
        await (await Person.find(world.store, "bo")).erase(world.store, Operator("op"))
        assert await variables() == [{}]


@pytest.fixture
def templates(monkeypatch):
    """Gives the platform a window and a template."""

    async def invite(self, reply):
        return "template"

    for name, value in {"window": 86400, "invites": True, "invite": invite}.items():
        monkeypatch.setattr(Platform, name, value)
    monkeypatch.setattr(Platform, "check_variables", lambda self, variables: None)


@pytest.mark.every_store
async def test_the_answer_to_a_template_finds_the_waiting_sends_in_its_history(world, templates):
    seen = []

    async def handler(message, run):
        if message.sender == "ada":
            for text in ("one", "two"):
                await run.send("chat/main:user:bo", text)
        else:
            seen.append([turn.answered for turn in (await run.past()).turns])

    chat = await world(handler)
    assert await chat.say("tell him") == []
    assert await chat.say("what is it?", sender="bo", session_key="his") == ["one", "two"]
    await chat.say("thanks", sender="bo", session_key="his")
    assert seen == [["one", "two"]] * 2


@pytest.mark.parametrize("changes", [False, True])
async def test_a_send_that_a_question_shows_again_keeps_its_variables(world, templates, changes):
    async def handler(message, run):
        text = f"Order {run.entry if changes else 1}"
        await run.send("chat/main:user:bo", text, key="order", variables={"order": "A-17"})
        if run.entry == 1:
            raise NotStarted
        await run.approve("Ship it?", to="chat/main:user:bo")

    chat = await world(handler)
    await chat.say("go")
    await chat.gateway.sends.admit("k", "chat/main:user:bo", "something between")
    chat.clock.now += 5
    await chat.work()
    (message,) = [message for message in await chat.messages() if message["state"] == "waiting"]
    stored = await chat.store.view(lambda tx: tx.owned_by(StoredReply, int(message["id"])))
    assert [reply.variables for reply in stored if reply.kind == "reply"] == [{"order": "A-17"}] * 2


async def test_a_status_for_an_erased_invitation_holds_up_nobody_elses_reply(world, templates):
    chat = await world(lambda message, run: run.reply(message.text))
    await chat.gateway.sends.admit("k", "chat/main:user:bo", "news")
    await chat.work()
    await chat.erase("bo")
    await chat.deliver(Receipt(status="failed", platform_id="template", retry=True))
    assert await chat.say("hello") == ["hello"]


@pytest.mark.parametrize(("erased", "reply"), [("ada", "out0"), ("bo", "out1")])
async def test_nobody_gets_an_apology_for_an_erased_reply(world, erased, reply):
    async def handler(message, run):
        await run.reply("I will tell him")
        await run.send("chat/main:user:bo", "news")

    chat = await world(handler)
    assert await chat.say("tell him") == ["I will tell him", "news"]
    await chat.erase(erased)
    await chat.deliver(Receipt(status="failed", platform_id=reply))
    await chat.work()
    assert [one.kind async for one in chat.store.every(StoredReply)] == ["reply", "reply"]


@pytest.mark.parametrize("others", [[], ["news"]])
async def test_a_delayed_invitation_does_not_quote_a_question_that_was_stopped(world, templates, monkeypatch, others):
    async def invite(self, reply):
        if is_down:
            raise Retry("down")
        quoted.append(reply.variables["text"])

    async def handler(message, run):
        await run.approve("Pay?", to="chat/main:user:bo")

    monkeypatch.setattr(Platform, "invite", invite)
    chat, is_down, quoted = await world(handler, agent={"type": "echo", "commands": True}), True, []
    await chat.say("go")
    for text in others:
        await chat.gateway.sends.admit("k", "chat/main:user:bo", text)
    await chat.say("/stop")
    chat.clock.now, is_down = chat.clock.now + 600, False
    await chat.work()
    assert (quoted, await chat.messages(needs_person=True)) == (others, [])
