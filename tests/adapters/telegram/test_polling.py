"""Long polling, alone and among replicas."""

import asyncio
import itertools
import json
import signal

import pytest

from adapters.telegram import polling
from gateway import ConfigError, Gateway, Never, Retry
from tests.support.platforms import Shown
from tests.support.waiting import until

STREAM = {"mode": "stream"}


async def test_an_update_is_confirmed_and_a_tap_answered_only_once_it_is_stored(adapter, fake):
    is_stored = [True, False, True]

    async def receive(update):
        assert not fake.calls["answerCallbackQuery"] and update in fake.pending
        return is_stored.pop(0)

    adapter.host.receive = receive
    fake.offer(fake.message("hi"))
    fake.offer(fake.tap(Shown().but(id=(5, 1), to=5, buttons={"Yes": "y"}), "Yes", id="q1"))
    with pytest.raises(Retry, match="could not be stored"):
        await adapter.listen()
    listening = asyncio.create_task(adapter.listen())
    await until(lambda: not fake.pending)
    listening.cancel()
    assert (is_stored, fake.calls["answerCallbackQuery"]) == ([], [{"callback_query_id": "q1"}])


async def test_an_update_that_finds_no_room_holds_up_only_the_later_messages_of_its_chat(adapter, fake):
    offered = []

    async def receive(update):
        offered.append(update["message"]["text"] if "message" in update else "tap")
        return offered[-1] != "no room"

    adapter.host.receive = receive
    for text, chat in (("before", 5), ("no room", 5), ("behind", 5), ("elsewhere", 6)):
        fake.offer(fake.message(text, chat=chat))
    fake.offer(fake.tap(Shown().but(id=(5, 1), to=5, buttons={"Yes": "y"}), "Yes", id="q1"))
    with pytest.raises(Retry, match="could not be stored"):
        await adapter.listen()
    assert offered == ["before", "no room", "tap", "elsewhere"]
    assert fake.calls["answerCallbackQuery"] == [{"callback_query_id": "q1"}]
    assert (len(fake.pending), fake.pending[0]["message"]["text"]) == (4, "no room")


async def test_an_update_with_a_lower_id_after_a_quiet_time_is_taken(adapter, fake, monkeypatch):
    monkeypatch.setattr(polling, "WAIT", 0.02)
    texts = []

    async def receive(update):
        texts.append(update["message"]["text"])
        return True

    adapter.host.receive = receive
    fake.offer(fake.message("before"))
    listening = asyncio.create_task(adapter.listen())
    await until(lambda: len(fake.calls["getUpdates"]) > 2)
    fake.update_ids = itertools.count(5)
    fake.pending.append(fake.update(message=fake.item("after")))  # between two polls
    await until(lambda: not fake.pending)
    listening.cancel()
    assert texts == ["before", "after"]


async def test_a_webhook_is_left_alone_and_the_operator_is_told_what_to_do(gateway_with, fake):
    fake.webhook, gateway = "https://a.example/hook", gateway_with(**STREAM, secret_token=None)
    adapter = gateway.channels["telegram/main"].adapter
    for call, error in ((adapter.listen, Retry), (adapter.check, Never)):
        with pytest.raises(error, match="call Telegram's deleteWebhook"):
            await call()
    await gateway.client.close()
    assert {*fake.calls} == {"getUpdates", "getMe", "getWebhookInfo"}


async def test_a_tap_by_webhook_is_answered_only_once_it_is_stored(serve, fake):
    server = await serve(telegram={}, limits={"backlog": 1})
    await server.deliver(fake.message("go on"))
    (question,) = await fake.sees(1)
    foreign = fake.tap(question.but(buttons={"Other": "x"}), "Other")  # it would start a run, and there is no room
    assert ((await server.post(foreign)).status, fake.calls["answerCallbackQuery"]) == (503, [])
    await server.deliver(fake.tap(question, "Yes", id="q1"))
    assert fake.calls["answerCallbackQuery"] == [{"callback_query_id": "q1"}]
    await until(lambda: fake.shown == ["Go on?\n\n✓ Yes", "approved on"])


@pytest.mark.every_store(but="sqlite")
async def test_one_replica_polls_and_another_takes_over_when_it_is_paused_or_dies(serve, fake):
    async def is_answered(text):
        fake.offer(fake.message(text))
        await until(lambda: f"re: {text}" in fake.shown)

    first = await serve(telegram=STREAM)
    await until(lambda: first.events("stream_connected"))
    second = await serve(telegram=STREAM, **first.store)
    await until(lambda: second.events("stream_standby"))
    await is_answered("one")
    await first.quiet()
    assert 'gateway_stream_connected{channel="telegram/main"} 1.0' in await second.admin("/metrics")
    assert (fake.conflicts, second.events("stream_connected")) == (0, [])

    first.send_signal(signal.SIGSTOP)
    await until(lambda: second.events("stream_connected"))
    first.send_signal(signal.SIGCONT)
    await until(lambda: first.events("stream_standby"))
    await second.kill()
    await is_answered("two")
    assert fake.shown == ["re: one", "re: two"]


async def test_two_accounts_cannot_poll_for_one_bot(tmp_path, fake):
    def start(**second):
        account = fake.settings() | {"mode": "stream"}
        config = {"channels": {"telegram": {"a": account, "b": account | second}}}
        (tmp_path / "two.yaml").write_text(json.dumps(config))
        return Gateway.from_file(tmp_path / "two.yaml")

    assert len(start(bot_token="1:other").channels) == 2
    with pytest.raises(ConfigError, match="b: is the same bot as telegram/a"):
        start()
