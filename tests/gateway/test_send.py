"""The bot speaks first."""

import asyncio
import base64
import time

import pytest

from gateway import Rate
from tests.support.waiting import until
from tests.support.world import Platform

TEMPLATE = {"template": {"name": "news", "language": "en_US"}}


@pytest.mark.every_store
async def test_five_copies_at_once_show_once_and_an_address_keeps_its_order(serve, channel):
    server = await serve()
    copies = await asyncio.gather(*(server.send(channel.address(), "first", "k") for _ in range(5)))
    assert [copy.status for copy in copies] == [202] * 5
    assert sum("Idempotent-Replayed" in copy.headers for copy in copies) == 4
    for number in range(3):
        last = await server.send(channel.address(), str(number), f"k{number}", wait=number // 2 * 30)
    assert (last.status, (await last.json())["state"]) == (200, "done")
    assert await channel.replies(server) == ["first", "0", "1", "2"]
    timeline = (await server.cli("messages", "show", "k")).out
    assert f"reply to {channel.address()}" in timeline and server.runs == []


async def test_what_cannot_be_sent_is_refused_at_once_with_the_right_form(serve):
    server = await serve(send={"token": "send-s3cret", "to": ["feishu/main:*", "whatsapp/*"]})
    await server.send("feishu/main:user:ou_a", "hi", "used")
    for to, key, status, words in [
        ("feishu/main:user:ou_b", "used", 422, "another message"),
        ("feishu:ou_a", "k", 400, "provider/name:chat:ID"),
        ("feishu/hr:user:ou_a", "k", 400, "dingtalk/main, feishu/main"),
        ("feishu/main:user:oc_1", "k", 400, "feishu/main:chat:oc_"),
        ("whatsapp/main:user:ada", "k", 400, "country code"),
        ("whatsapp/main:user:(415) 555-0100", "k", 400, "country code"),
        ("whatsapp/main:chat:07700900123", "k", 400, "country code"),
        ("web/main:chat:a", "k", 403, "send.to"),
        ("feishu/main:user:ou_a", "", 400, "Idempotency-Key"),
    ]:
        response = await server.send(to, "hi", key)
        assert (response.status, words in (await response.json())["detail"]) == (status, True)
    assert (await server.send("feishu/main:user:ou_a", " ", "k")).status == 400
    assert (await server.send("feishu/main:user:ou_a", "hi", "k", token="wrong")).status == 401
    assert len(await server.messages()) == 1


async def test_without_a_token_there_is_no_endpoint(serve):
    assert (await (await serve(send={})).send("web/main:chat:a", "hi", "k")).status == 404


@pytest.mark.every_store
async def test_the_command_stores_while_no_server_is_up_and_shares_its_keys(configure, fakes, tmp_path):
    server, fake = configure(), fakes.feishu
    (tmp_path / "报表.csv").write_text("a,b")
    command = ("send", fake.address(), "hi", "--key", "k", "--file", tmp_path / "报表.csv")
    assert [(await server.cli(*command)).out.split(":")[0] for _ in range(2)] == [
        "Stored",
        "Stored before, so not sent again",
    ]
    await server.start()
    files = [{"name": "报表.csv", "data": base64.b64encode(b"a,b").decode()}]
    assert "Idempotent-Replayed" in (await server.send(fake.address(), "hi", "k", files=files, wait=30)).headers
    assert (fake.shown, fake.shown[1].data) == (["hi", "[报表.csv]"], b"a,b")
    assert (await server.cli("send", fake.address(), "other", "--key", "k")).code == 1
    assert (await server.cli("send", "nowhere", "hi", "--key", "j")).code == 2
    fake.script = [(400, {"code": 230053})]
    assert (await server.cli("send", fake.address(), "hi", "--key", "i", "--wait", "30")).code == 1


async def test_a_run_sends_once_however_often_it_is_entered_and_keeps_it_from_its_own_chat(serve, fakes):
    server = await serve()
    asked = await server.post(fakes.web.message("tell feishu/main:user:ou_boss", wait=30))
    await server.deliver(fakes.web.message("yes"))
    await server.quiet()
    assert (await asked.json())["replies"] == ["Go on?"]
    assert [(shown, shown.to) for shown in fakes.feishu.shown] == [("news", "ou_boss")]
    assert fakes.feishu.sends[0]["path"].endswith("receive_id_type=open_id")


async def test_a_messages_address_reaches_its_chat(serve, channel):
    server = await serve()
    await server.deliver(channel.message("where"))
    await server.quiet()
    (address,) = await channel.replies(server)
    await server.send(address, "hi", "k", wait=30)
    assert (address, (await channel.replies(server))[1:]) == (channel.address(), ["hi"])


async def test_whatsapp_sends_from_the_number_that_was_last_written_to(serve, fakes):
    server, fake = await serve(whatsapp={"allow_from": ["+15550009999"]}), fakes.whatsapp
    await server.send("whatsapp/main:user:+1 555 000 2222", "a", "a", wait=30)
    await server.deliver(fake.sign(fake.envelope(fake.change("300", messages=[fake.item("hi", "m")]))))
    await server.send("whatsapp/main:user:15550002222", "b", "b", wait=30)
    assert [(send["path"].split("/")[2], send["to"]) for send in fake.sends] == [
        (fake.NUMBER, "+15550002222"),
        ("300", "+15550002222"),
    ]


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


@pytest.mark.every_store
async def test_a_burst_keeps_within_the_accounts_rate_and_each_chats(world, monkeypatch):
    monkeypatch.setattr(Platform, "rates", (Rate(10, 1), Rate(3, 60, "chat")))
    chat, times = await world(None), {}
    for number in range(45):
        await chat.gateway.sends.admit(
            str(number), "chat/main:chat:g" if number < 5 else f"chat/main:user:{number}", str(number)
        )
    for step in [0.25] * 40 + [10] * 7:
        await chat.work()
        times = dict.fromkeys(chat.texts, chat.clock.now) | times
        chat.clock.now += step
    everyone, group = sorted(times.values()), [times[str(number)] for number in range(5)]
    assert len(everyone) == 45 and everyone[42] - everyone[0] < 8
    assert min(later - earlier for earlier, later in zip(everyone, everyone[10:], strict=False)) > 1
    assert group == sorted(group) and group[3] - group[0] > 60
