"""A platform that fails for a while costs only what was under way."""

import asyncio
import json
import time

import pytest

from gateway import Gateway
from gateway.delivery.breaker import Breaker
from gateway.delivery.probe import find_out
from tests.support import child
from tests.support.platforms import STALL
from tests.support.waiting import free_port, until


@pytest.mark.parametrize("name", ["whatsapp", "dingtalk", "feishu"])
@pytest.mark.parametrize("sessions", [1, 50])
@pytest.mark.exhaustive(after=1)
async def test_a_platform_outage_puts_only_what_was_in_flight_in_doubt(serve, fakes, name, sessions):
    server, fake = await serve(), getattr(fakes, name)
    await server.deliver(fake.message("warm"))
    await fake.sees(1)
    for number in range(50):
        await server.deliver(fake.message(f"block {number}", chat=f"chat{number % sessions}"))
    fake.down = True
    server.open_gate()
    await until(lambda: server.events("sending_paused"))
    await until(lambda: any(path.endswith(("/me", "/info", "/accessToken")) for path in fake.calls["while down"]))
    fake.down = False
    await server.quiet()
    unknown = await server.actions("--state", "unknown")
    assert len(unknown) <= (0 if name == "feishu" else min(sessions, 5))
    assert sorted(fake.shown[1:] + [reply["text"] for reply in unknown]) == sorted(f"unblocked {n}" for n in range(50))


async def test_if_only_sends_fail_they_are_tried_one_at_a_time(serve, fakes):
    server, fake = await serve(), fakes.whatsapp
    fake.script += [(503, "")] * 2
    await server.deliver(fake.message("first"))
    await until(lambda: server.events("sending_paused"))
    for number in range(20):
        await server.deliver(fake.message("hi", chat=f"other{number}"))
    await server.quiet()
    assert (len(fake.shown), len(server.events("sending_paused")), len(server.events("sending_resumed"))) == (19, 2, 1)


async def test_few_sends_begin_while_none_is_answered(serve, fakes):
    server, fake = await serve(), fakes.whatsapp
    fake.script += [STALL] * 4
    for number in range(30):
        await server.deliver(fake.message("hi", chat=f"chat{number}"))
    await fake.sees(4)
    assert len(fake.sends) == 4
    await fake.sees(30)  # one more has been tried, and answered


def test_a_chat_that_keeps_failing_waits_alone():
    async def fail_between_answers():
        breaker, waits = Breaker("p/main", lambda: asyncio.sleep(0), 64), []
        for _ in range(3):
            waits.append((breaker.trip(time.monotonic(), "bad", "HTTP 500"), breaker.room([])))
            breaker.answered(time.monotonic(), "good")
        breaker.close()
        return waits

    assert [(wait, room > 0) for wait, room in asyncio.run(fail_between_answers())] == [
        (2, False),
        (4, True),
        (8, True),
    ]


async def test_a_probe_that_is_refused_shows_that_the_platform_is_up(serve, fakes):
    server, fake = await serve(dingtalk={"client_id": "unknown"}), fakes.dingtalk
    fake.script.append((502, ""))
    for text in ("one", "two"):
        await server.deliver(fake.message(text))
    assert await fake.sees(1) == ["re: two"]


@pytest.mark.parametrize("name", ["slack", "telegram", "whatsapp", "feishu", "dingtalk"])
async def test_any_answer_to_a_probe_ends_the_pause_but_a_fault_or_a_throttle(tmp_path, fakes, name):
    fake = getattr(fakes, name)
    (tmp_path / "config.yaml").write_text(json.dumps({"channels": {name: {"main": fake.settings()}}}))
    gateway = Gateway.from_file(tmp_path / "config.yaml")
    probe = gateway.channels[f"{name}/main"].adapter.check
    answers = [(404, {}, True), (401, {"ok": False}, True), (429, {}, False), (503, {}, False)]
    if name == "slack":
        answers += [
            (200, {"ok": False, "error": code}, code == "invalid_auth") for code in ("invalid_auth", "internal_error")
        ]
    for status, body, is_up in answers:
        fake.faults["/"] = [(status, body)] * 3
        assert (await find_out(probe)).is_up is is_up, (status, body)
    await gateway.client.close()


async def test_a_send_has_a_deadline(configure, fakes):
    server = await configure().start((child.end_first_send_at, "time is up"))
    fakes.whatsapp.script.append(STALL)
    for text in ("one", "two"):
        await server.deliver(fakes.whatsapp.message(text))
    await fakes.whatsapp.sees(1)
    server.open_gate("time is up")
    assert await fakes.whatsapp.sees(2) == ["re: one", "re: two"]
    assert [reply["reason"] for reply in await server.actions("--state", "unknown")] == [
        "the platform did not answer in time"
    ]


async def test_a_refused_connection_is_retried(serve, fakes, listen):
    port = free_port()
    server = await serve(whatsapp={"api_base": f"http://localhost:{port}"})
    await server.deliver(fakes.whatsapp.message("hi"))
    await until(lambda: server.events("reply_postponed"))
    await listen(fakes.whatsapp.routes(), port)
    assert await fakes.whatsapp.sees(1) == ["re: hi"]
