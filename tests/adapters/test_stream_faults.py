"""A long connection under a slow platform, unreadable events and lasting errors."""

import asyncio
import json
import time

import pytest

from gateway.admin import alerts
from gateway.intake import dispatch, reception
from tests.support import child, limits
from tests.support.platforms import Shown
from tests.support.platforms.telegram import refusal
from tests.support.waiting import until

STREAM = {"mode": "stream"}
ALERTS = {"to": "feishu/main:chat:oc_ops", "every": 1}
PATIENT = [(child.patch, *limit.rsplit(".", 1), 600) for limit in limits.LOOK_UPS]


def watchful(needs_person_after=0, steady_after=0):
    return [
        (child.patch, reception.__name__, "LOOK_EVERY", 0.05),
        (child.patch, reception.__name__, "STEADY_AFTER", steady_after),
        (child.patch, reception.__name__, "NEEDS_PERSON_AFTER", needs_person_after),
        (child.patch, "gateway.intake.stream", "MAX_BACKOFF", 0.2),
        (child.patch, alerts.__name__, "LOOK_EVERY", 0.05),
        (child.patch, alerts.__name__, "STUCK_AFTER", 0),
    ]


async def shows(server, name, condition):
    """Wait until what the console is told about an account meets a condition, and return that."""

    async def account():
        (found,) = [one for one in (await server.admin("/api/overview"))["channels"] if one["id"] == f"{name}/main"]
        return condition(found) and found

    return await until(account)


def mention(slack, text):
    event = slack.event(text, group=True, type="app_mention")
    slack.history.append(event["event"])
    return event


def tap(slack, channel):
    return slack.tap_event(Shown().but(id="1.1", to=channel, buttons={"Yes": {"value": "y"}}), "Yes")


@pytest.mark.every_store
async def test_slow_look_ups_run_side_by_side_hold_up_no_other_chat_and_keep_their_chats_order(configure, fakes):
    slack, socket = fakes.slack, fakes.slack.socket
    server = await configure(slack=STREAM).start(*PATIENT)
    await socket.connected()
    slack.gates["conversations.replies"] = gate = asyncio.Event()
    texts = [f"m{number}" for number in range(100)]
    held = [  # every other one needs no look-up, and so could overtake
        await socket.push(slack.event(text, group=True) if number % 2 else mention(slack, text))
        for number, text in enumerate(texts)
    ]
    held.append(await socket.push(tap(slack, "CCHAT1"), "interactive"))
    await until(lambda: len(slack.calls["at a gate"]) == 50)
    await socket.deliver(tap(slack, "COTHER"), "interactive")
    await socket.deliver(slack.envelope(slack.event("chatter", group=True)["event"] | {"text": "not for the bot"}))
    assert (len(await server.messages()), socket.acks.empty()) == (1, True)
    gate.set()
    assert {(await socket.ack())["envelope_id"] for _ in held} == {*held}
    assert [message["text"] for message in await server.messages()] == ["[button] y", *texts, "[button] y"]


async def test_a_refused_event_gets_no_ack_and_lets_nothing_overtake_those_before_it(configure, fakes):
    slack, socket = fakes.slack, fakes.slack.socket
    server = await configure(slack=STREAM).start(*PATIENT)
    await socket.connected()
    slack.gates["conversations.replies"] = gate = asyncio.Event()
    slack.faults["auth.test"] = [(503, {})]
    first = await socket.push(mention(slack, "first"))
    await socket.push(slack.event("refused", group=True) | {"authorizations": []})
    await until(lambda: server.events("unavailable"))
    last = await socket.push(slack.event("last", group=True))
    await socket.deliver(slack.event("elsewhere"))
    gate.set()
    assert {(await socket.ack())["envelope_id"] for _ in range(2)} == {first, last}
    assert [message["text"] for message in await server.messages()] == ["elsewhere", "first", "last"]
    assert socket.acks.empty()


async def test_events_in_flight_are_bounded_and_outlive_their_socket(configure, fakes):
    slack, socket = fakes.slack, fakes.slack.socket
    server = await configure(slack=STREAM).start(*PATIENT, (child.patch, dispatch.__name__, "MAX_IN_FLIGHT", 2))
    await socket.connected()
    slack.gates["conversations.replies"] = gate = asyncio.Event()
    for text in "ab":
        await socket.push(mention(slack, text))
    await until(lambda: len(slack.calls["at a gate"]) == 2)
    socket.transports[0].abort()
    await socket.connected(2)
    await socket.push(slack.event("c", chat="other"))
    assert await server.messages() == []
    gate.set()
    await socket.ack()
    assert sorted(await slack.sees(3)) == ["re: a", "re: b", "re: c"]


async def test_feishu_acks_other_chats_while_one_waits_for_the_bots_id(configure, fakes):
    feishu, socket = fakes.feishu, fakes.feishu.socket
    feishu.gates["bot/v3/info"] = gate = asyncio.Event()
    server = await configure(feishu=STREAM).start(*PATIENT)
    await socket.connected()
    await socket.push(feishu.event("held", "1", "group1", "ada", time.time(), True))
    await socket.push(feishu.envelope("im.message.recalled_v1", {"message_id": "1", "chat_id": "group1"}))
    assert await socket.deliver(feishu.event("quick", "2", "chat1", "bo", time.time(), False)) == 200
    assert (len(await server.messages()), socket.acks.empty()) == (1, True)
    gate.set()
    assert [(await socket.ack())["code"] for _ in range(2)] == [200, 200]
    assert [line["key"].rpartition("|")[2] for line in server.events("accepted")] == ["2", "1", "1#recall"]


async def test_telegram_stores_other_chats_while_one_waits_for_the_bots_name(configure, fakes):
    telegram = fakes.telegram
    telegram.gates["getMe"] = gate = asyncio.Event()
    telegram.offer(telegram.message("@once_bot held", group=True))
    telegram.offer(telegram.message("quick"))
    await configure(telegram=STREAM).start(*PATIENT)
    assert (await telegram.sees(1), len(telegram.pending)) == (["re: quick"], 2)
    gate.set()
    await telegram.sees(2)
    await until(lambda: not telegram.pending)


async def test_unreadable_updates_are_stored_and_the_next_runs(serve, fakes):
    telegram = fakes.telegram
    too_deep = json.loads("[" * 100 + "]" * 100)
    odd = [True, "text", [1], {"chat": 5}, {"chat": {"id": [1]}}, too_deep]
    telegram.pending += [telegram.update(message=item) for item in odd] + [telegram.update(callback_query=7)]
    telegram.offer(telegram.message("hi"))
    server = await serve(telegram=STREAM)
    assert await telegram.sees(1) == ["re: hi"]
    await until(lambda: not telegram.pending)
    assert (sorted(await server.states()), server.events("stream_down")) == (["done", *["failed"] * 7], [])


@pytest.mark.parametrize("name", ["dingtalk", "feishu", "slack"])
async def test_an_unreadable_event_on_a_socket_is_stored_and_the_next_runs(serve, fakes, name):
    fake, server = getattr(fakes, name), await serve(**{name: STREAM})
    await fake.socket.connected()
    header = {"event_type": "im.message.receive_v1"}
    await fake.socket.deliver({"type": "event_callback", "schema": "2.0", "header": header, "event": True})
    await fake.socket.deliver(fake.event("hi", "1", "chat1", "ada", time.time(), False))
    await server.reaches("failed", "done")
    assert len(fake.socket.sockets) == 1


@pytest.mark.every_store
async def test_a_poll_that_always_fails_needs_a_person_until_it_works_again(configure, fakes, new_store):
    telegram, store = fakes.telegram, new_store()
    telegram.webhook = "https://a.example/hook"
    replicas = range(1 if store["store"] == "gateway.db" else 2)
    servers = [await configure(telegram=STREAM, alerts=ALERTS, **store).start(*watchful()) for _ in replicas]
    (alert,) = await fakes.feishu.sees(1)
    assert f"telegram/main, {alerts.NOT_RECEIVING}" in alert
    for server in servers:
        await shows(server, "telegram", lambda account: not account["healthy"] and "deleteWebhook" in account["cause"])
    (line,) = [line for line in (await server.cli("status")).out.splitlines() if "telegram/main" in line]
    assert ("stuck since" in line, "this bot has a webhook" in line) == (True, True)
    telegram.webhook = ""
    await shows(server, "telegram", lambda account: account["healthy"] and not account["cause"])
    assert "stuck" not in (await server.cli("status")).out
    assert len(fakes.feishu.shown) == 1


@pytest.mark.parametrize(
    ("name", "secret"), [("dingtalk", "client_secret"), ("feishu", "app_secret"), ("slack", "app_token")]
)
async def test_a_socket_that_is_refused_needs_a_person(configure, name, secret):
    server = await configure(**{name: STREAM | {secret: "wrong"}}).start(*watchful())
    await shows(server, name, lambda account: not account["receiving"] and secret in account["cause"])


async def test_a_short_outage_shows_its_cause_and_raises_no_alarm(configure, fakes):
    fakes.telegram.down = True
    server = await configure(telegram=STREAM, alerts=ALERTS).start(*watchful(needs_person_after=600))
    assert (await shows(server, "telegram", lambda account: "503" in account["cause"]))["healthy"]
    fakes.telegram.down = False
    await shows(server, "telegram", lambda account: not account["cause"])
    assert fakes.feishu.shown == []


async def test_a_connection_that_only_opens_has_not_yet_proved_that_it_works(configure, fakes):
    telegram, works = fakes.telegram, (200, {"ok": True, "result": []})
    telegram.faults["getUpdates"] = [works, refusal(409, "Conflict: terminated by other getUpdates request")] * 1000
    server = await configure(telegram=STREAM).start(*watchful(needs_person_after=1, steady_after=600))
    await shows(server, "telegram", lambda account: not account["healthy"] and "another program" in account["cause"])
    telegram.faults.clear()
    telegram.offer(telegram.message("hi"))
    await shows(server, "telegram", lambda account: account["healthy"])


async def test_a_connection_whose_every_event_is_refused_needs_a_person(configure, fakes):
    feishu = fakes.feishu
    feishu.bot_info_works = False
    server = await configure(feishu=STREAM).start(*watchful(steady_after=600))
    await feishu.socket.connected()
    event = feishu.event("hi", "1", "group1", "ada", time.time(), True)
    assert await feishu.socket.deliver(event) == 500
    await shows(server, "feishu", lambda account: not account["healthy"] and "the bot's own id" in account["cause"])
    feishu.bot_info_works = True
    assert await feishu.socket.deliver(event) == 200
    await shows(server, "feishu", lambda account: account["healthy"])


@pytest.mark.stores_in_turn(but="sqlite")
async def test_a_replica_that_receives_ends_the_alarm_of_one_that_does_not(configure):
    failing = await configure(slack=STREAM | {"app_token": "wrong"}).start(*watchful(needs_person_after=2))
    await shows(failing, "slack", lambda account: not account["healthy"])
    await configure(slack=STREAM, **failing.store).start(*watchful())
    await shows(failing, "slack", lambda account: account["healthy"] and account["connection"].startswith("refused"))
