"""Promises 4 and 5: order, fairness, failures, stopping, and the crash table row by row."""

import asyncio
import signal

import pytest

from tests.support import child
from tests.support.platforms import STALL
from tests.support.waiting import until

pytestmark = pytest.mark.every_store

FAILED = "Sorry, something went wrong while handling your message."


async def test_a_session_runs_in_order_and_sessions_run_side_by_side(serve, fakes):
    server = await serve()
    for text in ("block", "second", "third"):
        await server.deliver(fakes.feishu.message(text))
    await server.deliver(fakes.feishu.message("other", chat="chat2"))
    await server.reaches("running", "queued", "queued", "done")
    server.open_gate()
    assert await fakes.feishu.sees(4) == ["re: other", "unblocked", "re: second", "re: third"]


async def test_a_flooding_session_does_not_starve_the_rest(serve, fakes):
    server = await serve(agent={"concurrency": 1})
    for text in ("block", *["flood"] * 10):
        await server.deliver(fakes.web.message(text))
    await server.deliver(fakes.web.message("quiet", chat="chat2"))
    server.open_gate()
    await server.quiet()
    assert server.runs[:3] == ["block", "quiet", "flood"]


@pytest.mark.parametrize("text", ["raise private words", "exit", "cancel", "number", "block"])
async def test_an_agent_that_fails_is_not_run_again_and_the_sender_is_told_once(serve, fakes, text):
    server = await serve(agent={"timeout": 0.5})
    for delivery in (first := fakes.feishu.message(text), first, fakes.feishu.message("next")):
        await server.deliver(delivery)
    await server.reaches("failed", "done")
    assert await fakes.feishu.sees(2) == [FAILED, "re: next"]
    assert server.runs == [text, "next"]
    assert "private words" not in server.log


async def test_notices_come_in_both_languages_and_can_be_reworded(serve, fakes):
    server = await serve(notices={}, feishu={"language": "zh"})
    await server.deliver(fakes.feishu.message("raise"))
    await server.deliver(fakes.whatsapp.message("raise"))
    (chinese,) = await fakes.feishu.sees(1)
    assert await fakes.whatsapp.sees(1) == [f"{FAILED}\n{chinese}"]
    assert "抱歉" in chinese
    await server.stop()
    server.config["notices"] = {"failed": "Oh no."}
    await server.start()
    await server.deliver(fakes.dingtalk.message("raise"))
    assert await fakes.dingtalk.sees(1) == ["Oh no."]


async def test_an_agent_that_never_starts_is_retried_and_then_fails(configure, fakes):
    server = await configure().start((child.patch, "gateway.ledger.runs", "UNREACHABLE_FOR", 1))
    await server.deliver(fakes.feishu.message("unreachable"))
    await server.deliver(fakes.feishu.message("next"))
    assert await fakes.feishu.sees(2) == [FAILED, "re: next"]
    assert server.runs.count("unreachable") >= 2


async def test_after_a_crash_running_is_interrupted_and_queued_runs(serve, channel):
    server = await serve()
    running = await server.deliver(channel.message("block"))
    await server.deliver(channel.message("queued"))
    await until(lambda: server.runs)
    await server.crash()
    await server.deliver(running)
    await server.reaches("interrupted", "done")
    await server.quiet()
    await server.crash()
    await server.quiet()
    notice, reply = await channel.replies(server)
    assert ("interrupted" in notice, reply, server.runs) == (True, "re: queued", ["block", "queued"])
    server.open_gate()
    await server.cli("messages", "retry", running.id)
    await server.reaches("done", "done")


async def test_under_resume_a_run_goes_on_with_its_stored_results(serve, fakes):
    server = await serve(agent={"on_crash": "resume"})
    await server.deliver(fakes.feishu.message("stages"))
    await fakes.feishu.sees(1)
    await server.kill()
    server.open_gate()
    await server.start()
    assert await fakes.feishu.sees(2) == ["half way", '{"n": [1, 2]}']
    assert (server.effects, server.runs) == (["first", "second"], ["stages"] * 2)


async def test_a_message_that_kills_the_process_is_interrupted_after_three_crashes(serve, fakes):
    server = await serve(agent={"on_crash": "resume"})
    await server.deliver(fakes.web.message("block"))
    await server.deliver(fakes.web.message("die"))
    server.open_gate()
    for _ in range(3):
        await until(lambda: not server.alive)
        await server.start()
    await server.reaches("done", "interrupted")
    assert server.runs == ["block", "die", "die", "die"]


async def test_a_stored_reply_is_sent_after_a_crash_without_asking_the_agent_again(serve, fakes):
    server = await serve()
    fakes.whatsapp.script.append((400, {"error": {"code": 130429}}, {"Retry-After": "2"}))
    await server.deliver(fakes.whatsapp.message("hello"))
    await until(lambda: server.events("reply_postponed"))
    await server.crash()
    assert await fakes.whatsapp.sees(1) == ["re: hello"]
    assert server.runs == ["hello"]


@pytest.mark.parametrize(
    ("name", "state", "sends"), [("feishu", "done", 2), ("dingtalk", "unknown", 1), ("whatsapp", "unknown", 1)]
)
async def test_a_reply_in_flight_at_a_crash_shows_once(serve, fakes, name, state, sends):
    server, fake = await serve(), getattr(fakes, name)
    fake.script.append(STALL)
    await server.deliver(fake.message("one"))
    await fake.sees(1)
    await server.deliver(fake.message("two"))
    await server.reaches("done", "done")  # a reply that hangs holds up no run
    await server.crash()
    await server.quiet()
    assert (fake.shown, len(fake.sends)) == (["re: one", "re: two"], sends + 1)
    assert [action["state"] for action in await server.actions()] == [state, "done"]


async def test_sigterm_stops_intake_lets_the_agent_finish_and_exits_0(serve, fakes):
    server = await serve(server={"shutdown_grace": 30})
    await server.deliver(fakes.feishu.message("block"))
    await server.deliver(fakes.feishu.message("queued"))
    await until(lambda: server.runs)
    server.send_signal(signal.SIGTERM)
    await until(lambda: server.events("stopping"))
    assert (await server.post(fakes.feishu.message("late"))).status == 503
    assert (await server.get("/readyz")).status == 503
    server.open_gate()
    await until(lambda: not server.alive)
    assert (server.process.exitcode, fakes.feishu.shown, await server.states()) == (
        0,
        ["unblocked"],
        ["done", "queued"],
    )


async def test_sigterm_cuts_off_no_send_of_a_long_outbox(serve, fakes):
    server, fake = await serve(), fakes.whatsapp
    fake.send_delay = 0.4
    for _ in range(4):
        await server.deliver(fake.message("several"))
    await server.reaches(*["done"] * 4)
    assert await server.stop() == 0
    fake.send_delay = 0
    await server.start()
    await server.quiet()
    assert (len(fake.shown), {action["state"] for action in await server.actions()}) == (16, {"done"})


async def test_a_run_that_outlasts_the_grace_is_interrupted_even_in_a_thread(serve, fakes):
    server = await serve(server={"shutdown_grace": 0.2})
    await server.deliver(fakes.feishu.message("threaded"))
    await until(server.actions)
    assert await server.stop() == 0
    assert await server.states() == ["interrupted"]
    assert [action["state"] for action in await server.actions()] == ["unknown", "done"]


async def test_one_session_past_its_limit_harms_nobody_else_and_is_told_once(serve, fakes):
    server = await serve(limits={"session_backlog": 2})
    for text in ("block", "fits", "extra", "extra", "extra"):
        await server.deliver(fakes.whatsapp.message(text))
    await server.deliver(fakes.whatsapp.message("other", chat="chat2"))
    await server.reaches("running", "queued", "ignored", "ignored", "ignored", "done")
    server.open_gate()
    await server.quiet()
    assert sum("Too many messages" in text for text in fakes.whatsapp.shown) == 1
    assert "extra" not in server.runs


async def test_a_full_backlog_gets_503_and_duplicates_are_still_acked(serve, fakes):
    server = await serve(limits={"backlog": 2})
    deliveries = [fakes.feishu.message("block", chat=f"chat{n}") for n in range(3)]
    assert [(await server.post(delivery)).status for delivery in (*deliveries, deliveries[0])] == [200, 200, 503, 200]
    server.open_gate()
    await server.reaches("done", "done")
    await server.deliver(deliveries[2])
    await server.reaches("done", "done", "done")


async def test_a_run_of_over_a_second_gives_signs_of_life_unless_they_are_off(serve, fakes):
    server = await serve()
    await server.deliver(fakes.feishu.message("quick"))
    await fakes.feishu.sees(1)
    slow = [await server.deliver(fake.message("block")) for fake in (fakes.feishu, fakes.whatsapp)]
    await until(lambda: fakes.feishu.calls["typing"] and fakes.whatsapp.calls["typing"])
    server.open_gate()
    await until(lambda: len(fakes.feishu.calls["typing"]) == 2)
    reactions = f"/open-apis/im/v1/messages/{slow[0].id}/reactions"
    assert fakes.feishu.calls["typing"] == [f"POST {reactions}", f"DELETE {reactions}/r1"]
    read = {"messaging_product": "whatsapp", "status": "read", "message_id": slow[1].id}
    assert fakes.whatsapp.calls["typing"] == [read | {"typing_indicator": {"type": "text"}}]

    await server.stop()
    (server.folder / "gate").unlink()
    server.config["channels"]["whatsapp"]["main"]["typing"] = False
    server.config["channels"]["feishu"]["main"]["app_secret"] = "wrong"
    await server.start()
    for fake in (fakes.feishu, fakes.whatsapp):
        await server.deliver(fake.message("block"))
    await asyncio.sleep(1.5)
    server.open_gate()
    await server.reaches(*["done"] * 5)
    assert len(fakes.whatsapp.calls["typing"]) == 1
