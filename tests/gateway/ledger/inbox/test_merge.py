"""Bursts of messages."""

import asyncio
import time

import pytest

from tests.support.process import STOPPABLE


@pytest.fixture
def serve(configure):
    return lambda **config: configure(**config).start(STOPPABLE)


async def deliver_at_once(server, deliveries):
    with server.clock_stopped():
        for delivery in deliveries:
            await server.deliver(delivery)


@pytest.mark.stores_in_turn
async def test_a_burst_is_one_run_owned_by_its_first_message(serve, channel):
    server = await serve(account={"merge": "1.5s"})
    first, second, third = (channel.message(text) for text in ("one", "two", "three"))
    await deliver_at_once(server, [first, second, second, third])
    await server.quiet()
    owner, *merged = await server.messages()
    assert (server.runs, len(await channel.replies(server))) == (["one/two/three"], 1)
    assert [(m["state"], m["owner"], m["duplicates"]) for m in merged] == [
        ("done", owner["key"], 1),
        ("done", owner["key"], 0),
    ]


async def test_another_sender_ends_the_burst(serve, fakes):
    server = await serve(account={"merge": 1})
    said = ("ada", "a1"), ("ada", "a2"), ("bo", "b1"), ("ada", "a3")
    await deliver_at_once(server, (fakes.dingtalk.message(text, sender=sender, group=True) for sender, text in said))
    await server.quiet()
    assert server.runs == ["a1/a2", "b1", "a3"]


async def test_the_wait_is_capped(serve, fakes):
    server = await serve(account={"merge": "1h", "merge_max": 1})
    for number in range(8):
        await server.deliver(fakes.web.message(str(number)))
        await asyncio.sleep(0.2)
    await server.quiet()
    assert len(server.runs) >= 2
    assert "/".join(server.runs) == "0/1/2/3/4/5/6/7"


@pytest.mark.every_store
async def test_a_crash_during_the_wait_loses_none_and_a_retry_runs_the_whole_burst(serve, fakes):
    server = await serve(account={"merge": 2})
    with server.clock_stopped():
        first, second = [await server.deliver(fakes.web.message(text)) for text in ("raise x", "more")]
        await server.kill()
    await server.start()
    await server.reaches("failed", "done")
    refusal = await server.cli("messages", "retry", second.id)
    assert (refusal.code, first.id in refusal.err) == (1, True)
    server.open_gate()
    await server.cli("messages", "retry", first.id)
    await server.reaches("done", "done")
    assert server.runs == ["raise x/more"] * 2


@pytest.mark.stores_in_turn
@pytest.mark.parametrize(("answer", "runs"), [("yes", ["then", "this"]), ("hm", ["hm", "then", "this"])])
async def test_an_answer_is_never_merged(serve, fakes, answer, runs):
    server, fake = await serve(account={"merge": 1}), fakes.web
    await server.deliver(fake.message("approve now", wait=30))
    await deliver_at_once(server, map(fake.message, (answer, "then", "this")))
    await server.quiet()
    assert server.runs[2:] == [*runs[:-2], "then/this"]


@pytest.mark.every_store
async def test_the_pieces_of_a_long_text_are_one_run_though_each_comes_twice(serve, fakes):
    server, text = await serve(telegram={}), "@once_bot " + "x" * 5000
    at = time.time()
    first, rest = (fakes.telegram.message(piece, group=True, at=at) for piece in (text[:4096], text[4096:]))
    await deliver_at_once(server, [first, rest, first, rest])
    await server.quiet()
    assert server.runs == ["x" * 5000]
