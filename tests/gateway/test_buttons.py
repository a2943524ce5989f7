"""Buttons, and questions that someone else answers."""

import asyncio
import base64
import re
import time

import pytest

from gateway import Never, Rate
from tests.support.waiting import until
from tests.support.world import Platform

CLOSED, FORBIDDEN = "That question is closed.", "That question is for someone else."
BUTTONS = {"account": {"buttons": True}}


async def said(server, fake, delivery, chat="chat1"):
    before = len(await fake.replies(server, chat))
    await server.deliver(delivery)
    await server.quiet()
    return (await fake.replies(server, chat))[before:]


@pytest.mark.every_store
async def test_a_tap_answers_its_own_question_once_and_no_other(serve, channel):
    server = await serve(**BUTTONS)
    (first,) = await said(server, channel, channel.message("go 5"))
    tap = channel.tap(first, "Yes")
    assert await said(server, channel, tap) == ["approved 5"]
    (second,) = await said(server, channel, channel.message("go 5000"))
    assert await said(server, channel, tap) == []
    assert await said(server, channel, channel.tap(first, "Yes")) == [CLOSED]
    assert await said(server, channel, channel.tap(second, "No")) == ["refused 5000"]
    assert (server.effects, set(server.runs)) == (["went 5"], {"go 5", "go 5000"})


@pytest.mark.parametrize("labels", ["Refund,Replace", "A rather longer first choice,Replace,c,d"])
async def test_a_choice_is_tapped_or_typed(serve, channel, labels):
    server = await serve(**BUTTONS)
    for answer in (None, "2", "replace"):
        (asked,) = await said(server, channel, channel.message(f"choose {labels}"))
        assert [*asked.buttons] == labels.split(",")
        delivery = channel.message(answer) if answer else channel.tap(asked, "Replace")
        assert await said(server, channel, delivery) == ["chose Replace"]


@pytest.mark.parametrize(
    ("name", "refusal"),
    [("feishu", {"code": 230099}), ("whatsapp", {"error": {"code": 131009}}), ("dingtalk", {"errcode": 400105})],
)
async def test_refused_buttons_become_text(serve, fakes, name, refusal):
    server, fake = await serve(**BUTTONS), getattr(fakes, name)
    fake.script = [(200 if name == "dingtalk" else 400, refusal)]
    (asked,) = await said(server, fake, fake.message("choose a,b"))
    assert (asked.split(), asked.buttons) == (["Which?", "1.", "a", "2.", "b"], {})
    assert await said(server, fake, fake.message("b")) == ["chose b"]


async def test_a_button_that_is_not_ours_is_an_ordinary_message_and_no_answer(serve, fakes):
    server = await serve(**BUTTONS)
    for fake in (fakes.whatsapp, fakes.feishu):
        (asked,) = await said(server, fake, fake.message("go"))
        (reply,) = await said(server, fake, fake.tap(asked.but(buttons={"Yes": "theirs"}), "Yes"))
        assert reply.startswith("re: ")
    assert await server.states() == ["waiting", "done"] * 2


async def test_a_tap_comes_by_feishus_socket_and_the_card_then_shows_who_decided(serve, fakes):
    server, fake = await serve(feishu={"mode": "stream", "buttons": True}), fakes.feishu
    await fake.socket.connected()
    await server.deliver(fakes.whatsapp.message("manager feishu/main:user:ou_boss"))
    (asked,) = await fake.sees(1)
    await fake.socket.push(fake.tap_event(asked, "Yes", chat="oc_boss", sender="boss"))
    ack = await fake.socket.ack()
    assert (ack["code"], base64.b64decode(ack["data"])) == (200, b"{}")
    await until(lambda: fake.shown[0].decision)
    assert (fake.shown[0].decision, fake.shown[0].buttons) == ("✓ Yes · <at id=ou_boss></at>", {})
    assert await fakes.whatsapp.sees(1) == ["approved"]


@pytest.mark.every_store
async def test_of_two_approvers_one_decides_and_neither_may_do_anything_else(serve, fakes):
    server, fake = await serve(feishu={"allow_from": ["ou_ada"], "buttons": True}), fakes.feishu
    await server.deliver(fakes.whatsapp.message("manager feishu/main:chat:oc_ops ou_bo ou_cy"))
    (asked,) = await fake.sees(1)
    assert await said(server, fake, fake.message("hello", chat="oc_ops", sender="bo", group=True)) == []
    assert await said(server, fake, fake.tap(asked, "Yes", chat="oc_ops")) == [FORBIDDEN]
    await asyncio.gather(*(server.deliver(fake.tap(asked, "Yes", chat="oc_ops", sender=who)) for who in ("bo", "cy")))
    await server.quiet()
    assert (server.effects, fakes.whatsapp.shown, fake.shown[2:]) == (["refund"], ["approved"], [CLOSED])
    assert (len(set(server.runs)), len(server.events("denied"))) == (1, 1)


async def test_a_manager_on_any_channel_answers_by_typing(serve, fakes, channel):
    server = await serve(account={"buttons": False})
    to = {"feishu": "feishu/main:user:ou_ada", "web": "web/main:user:chat1"}.get(channel.name, channel.address())
    await server.deliver(fakes.web.message(f"manager {to}", chat="customer"))
    await server.quiet()
    for text in ("silent for now", "yes"):
        assert await said(server, channel, channel.message(text)) == []
    assert await fakes.web.replies(server, "customer") == ["approved"]


class Office:
    def __init__(self):
        self.options = {"to": "chat/main:user:boss"}

    async def __call__(self, message, run):
        if not message.text.startswith("claim"):
            return f"re: {message.text}"
        return f"{message.text}: {await run.approve(f'Pay {message.text}?', **self.options)}"


@pytest.fixture
async def office(world):
    return await world(Office())


BOSS = {"sender": "boss", "session_key": "theirs"}


@pytest.mark.every_store
async def test_with_several_open_a_bare_yes_gets_a_list_and_a_code_decides(office):
    for text in ("claim 5", "claim 5000"):
        assert await office.say(text) == [f"Pay {text}?"]
    (listed,) = await office.say("yes", **BOSS)
    codes = {amount: code for code, amount in re.findall(r"(\w+): Pay claim (\d+)", listed)}
    assert await office.say(f"yes {codes['5']}") == [f"re: yes {codes['5']}"]  # not in that chat
    assert await office.say(f"yes {codes['5']}?", **BOSS) == [f"re: yes {codes['5']}?"]
    assert await office.say(f"好的{codes['5'].lower()}", **BOSS) == ["claim 5: True"]
    assert await office.say(f"yes {codes['5']}", **BOSS) == [CLOSED]
    assert await office.say("yes", **BOSS) == ["Pay claim 5000?"]
    assert await office.say("no", **BOSS) == ["claim 5000: False"]


async def test_a_quote_picks_one_of_several(office):
    for text in ("claim 5", "claim 5000"):
        await office.say(text)
    assert await office.say("yes", quoted_id=office.shown[0].id, **BOSS) == ["claim 5: True"]


async def test_neither_the_requester_nor_talk_elsewhere_decides(office):
    await office.say("claim")
    assert await office.say("yes") == ["re: yes"]
    assert await office.say("yes", sender="boss", group=True) == ["re: yes"]
    assert await office.say("lunch?", **BOSS) == ["re: lunch?"]
    assert await office.say("yes", **BOSS) == ["Pay claim?"]
    assert await office.say("yes", **BOSS) == ["claim: True"]


async def test_a_yes_does_not_pass_to_another_approver(office):
    await office.say("claim")
    office.handler.options = {"to": "chat/main:user:cfo"}
    assert await office.say("yes", **BOSS) == ["Pay claim?"]
    assert office.shown[-1].to == "cfo"


async def test_a_question_ends_at_its_timeout_or_as_soon_as_it_cannot_be_delivered(office):
    office.handler.options |= {"timeout": "3d"}
    await office.say("claim 1")
    office.clock.now += 2 * 86400
    office.refuse = lambda text: Never("they have left") if text.startswith("Pay") else None
    assert await office.say("claim 2") == ["claim 2: False"]
    office.clock.now += 86400
    await office.work()
    assert office.texts[-1] == "claim 1: False"


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"to": "chat/main:chat:ops"}, "say who may answer"),
        ({"by": []}, "one or more ids"),
        ({"by": ["boss"]}, "say where to ask them"),
        ({"by": "chat/main:user:boss"}, "goes in to="),
        ({"to": "boss"}, "provider/name:user:ID"),
        ({"timeout": "soon"}, "not a duration"),
    ],
)
async def test_a_question_that_nobody_could_answer_is_an_error(office, options, advice):
    office.handler.options = options
    await office.say("claim")
    assert advice in (await office.messages())[0]["reason"]


async def test_a_copy_of_an_outsiders_message_answers_nothing_that_was_asked_since(serve, fakes):
    server, fake = await serve(feishu={"allow_from": ["ou_ada"]}), fakes.feishu
    early = await server.deliver(fake.message("ok", sender="boss"))
    await said(server, fake, fakes.web.message("manager feishu/main:user:ou_boss"))
    await said(server, fake, early)
    assert (server.effects, await server.states()) == ([], ["waiting"])


async def test_an_old_yes_with_nothing_to_check_its_date_against_is_asked_again(serve, fakes):
    server, fake = await serve(), fakes.feishu
    await said(server, fake, fakes.web.message("manager feishu/main:user:ou_ada"))
    assert await said(server, fake, fake.message("ok", at=time.time() - 3000)) == ["Refund?"]


async def test_a_yes_written_while_two_were_open_does_not_pass_to_the_one_that_is_left(office):
    office.handler.options = {"to": "chat/main:chat:ops", "by": ["bo", "cy"]}
    for text in ("claim 5", "claim 5000"):
        await office.say(text)
    office.clock.now += 1
    late = office.type("yes", sender="cy", session_key="ops", group=True)
    await office.say("yes", sender="bo", session_key="ops", group=True, quoted_id=office.shown[0].id)
    await office.deliver(late)
    await office.work()
    assert office.texts[2:] == ["claim 5: True", "Pay claim 5000?"]


async def test_what_is_sent_to_the_senders_own_address_is_covered_by_their_yes(world):
    async def handler(message, run):
        await run.send("chat/main:user:ada", "details")
        return str(await run.approve("Go?"))

    chat = await world(handler)
    chat.refuse = lambda text: Never("no", unreachable=True) if text == "details" else None
    assert await chat.say("hi") == ["False"]


async def test_a_buttons_text_is_closed_however_old_it_is(office):
    assert await office.say("Refund #E4Q9G") == [CLOSED]


async def test_a_no_with_a_reason_refuses_and_other_words_about_the_question_bring_it_again(office):
    await office.say("claim")
    assert sorted(await office.say("hold on", quoted_id=office.shown[0].id, **BOSS)) == ["Pay claim?", "re: hold on"]
    assert await office.say("不行，太贵了", quoted_id=office.shown[0].id, **BOSS) == ["claim: False"]


async def test_a_question_goes_ahead_of_a_burst_of_sends(world, monkeypatch):
    monkeypatch.setattr(Platform, "rates", (Rate(10, 1),))
    office = await world(Office())
    for number in range(60):
        await office.gateway.sends.admit(str(number), f"chat/main:user:{number}", "news")
    assert "Pay claim?" in await office.say("claim")
