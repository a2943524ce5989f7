"""Whatever a handler does, its message ends, its sender is told, and its session goes on."""

import asyncio
import resource
import signal
from pathlib import Path

import pytest

from tests.support import child
from tests.support.platforms import Visitor
from tests.support.process import STOPPABLE
from tests.support.waiting import until

UNRULY = {"type": "python", "handler": f"{Path(child.__file__).with_name('unruly.py')}:handle"}
SPARSE_TABLE = "|a" * 250 + "|\n" + "|-" * 250 + "|\n" + "a\n" * 9000
FAILURES = {
    "group": "KeyError: 'boom'",
    "stubborn": "timeout",
    "insist_misuse": "timeout",
    "hang_threads": "timeout",
    "exit_action": "SystemExit",
    "exit_thread": "SystemExit",
    "exit_wait_for": "SystemExit",
    "exit_callback": "KeyError",
    "interrupt": "KeyboardInterrupt",
    "cancel_self": "CancelledError",
    "unprintable": "Unprintable",
    "arguments": "no arguments",
}


@pytest.mark.parametrize("policy", ["hold", "resume"])
async def test_a_handler_that_fails_oddly_runs_once_and_frees_its_session(configure, fakes, policy):
    server = await configure(agent=UNRULY | {"timeout": 1, "on_crash": policy}).start(STOPPABLE)
    with server.clock_stopped():  # until only those are left that must time out
        for name in FAILURES:
            for text in (name, "next"):
                await server.deliver(fakes.web.message(text, chat=name))
        pairs = [("running", "queued") if why == "timeout" else ("failed", "done") for why in FAILURES.values()]
        await server.reaches(*(state for pair in pairs for state in pair))
    await server.reaches(*["failed", "done"] * len(FAILURES))
    await server.quiet()
    for message in await server.messages("--state", "failed"):
        assert FAILURES[message["text"]] in message["reason"]
        assert [text[:5] for text in await fakes.web.replies(server, message["text"])] == ["Sorry", "re: n"]
    assert sorted(server.runs) == sorted([*FAILURES, *["next"] * len(FAILURES)])
    assert [line["key"].split("|")[2] for line in server.events("handler_left_behind")] == ["stubborn", "insist_misuse"]
    assert await server.stop() == 0


async def test_an_action_that_raises_in_a_task_group_interrupts_and_its_sibling_finishes(serve, fakes):
    server = await serve(agent=UNRULY)
    message = await server.deliver(fakes.feishu.message("group_once"))
    await server.reaches("interrupted")
    states = {action["name"]: action["state"] for action in await server.actions() if action["kind"] == "action"}
    assert (states, server.effects) == ({"sibling": "done", "risky": "unknown"}, ["sibling"])
    assert "KeyError: 'boom'" in (await server.cli("messages", "show", message.id)).out


async def test_a_stopped_run_ends_long_before_its_timeout_whatever_the_handler_catches(configure, fakes):
    server = await configure(agent=UNRULY).start((child.patch, "gateway.runtime.runner", "UNWIND_AFTER_STOP", 0.2))
    for text in ("group_ask", "insist_ask", "insist_once"):
        await server.deliver(fakes.feishu.message(text, chat=text))
    await server.reaches("waiting", "waiting", "interrupted")
    await server.quiet()
    for chat in ("group_ask", "insist_ask"):
        await server.deliver(fakes.feishu.message(f"I am {chat}", chat=chat))
    assert sorted((await fakes.feishu.sees(5))[3:]) == ["I am group_ask", "I am insist_ask"]


@pytest.mark.every_store
async def test_an_action_that_was_never_called_is_not_unknown(serve, fakes):
    server = await serve(agent=UNRULY)
    for text in ("withdrawn", "no_thread"):
        await server.deliver(fakes.web.message(text, wait=30))
    logs = [[step["status"] for step in a["log"]] for a in await server.actions() if a["kind"] == "action"]
    assert logs == [["started", "failed"], ["started", "failed", "started", "done"]]
    assert (await server.states(), server.effects) == (["done", "done"], ["mail"])


async def test_nothing_starts_after_an_action_has_timed_out(serve, fakes):
    server = await serve(agent=UNRULY)
    await server.deliver(fakes.web.message("fallback", wait=30))
    assert (await server.states(), server.effects) == (["interrupted"], [])


async def test_a_handler_may_use_a_loop_and_processes_of_its_own(serve, fakes):
    server, replies = await serve(agent=UNRULY), []
    for text in ("own_loop", "fork", "too_late"):
        replies.append((await (await server.post(fakes.web.message(text, id=text, wait=30))).json())["replies"])
    assert replies == [[str(number) for number in range(20)], [str(-signal.SIGTERM)], []]
    assert (await until(lambda: server.events("call_after_run")))[0]["key"].endswith("too_late")


async def test_calls_are_bounded_and_replies_keep_their_order(configure, fakes):
    server = await configure(agent=UNRULY).start((child.patch, "gateway.runtime.calls", "MAX_CALLS", 600))
    replies = {}
    for text in ("many_actions", "nested_actions", "many_replies", "forget_reply", "endless"):
        replies[text] = (await (await server.post(fakes.web.message(text, wait=60))).json())["replies"]
    assert all(1 < int(replies[name][0].split()[0]) <= 100 for name in ("many_actions", "nested_actions"))
    assert [int(text) for text in replies["many_replies"]] == [*range(50)]
    assert (replies["forget_reply"], len(replies["endless"])) == (["left behind"], 601)
    assert "at most 600" in (await server.messages())[-1]["reason"]


@pytest.mark.long
@pytest.mark.exhaustive  # the tests above, and those of the page's limits, try these one at a time
async def test_ordinary_users_are_answered_once_beside_unruly_handlers_and_visitors(configure, fakes):
    server = configure(agent=UNRULY | {"timeout": 4}, web={"page": True})
    await server.start(
        (resource.setrlimit, resource.RLIMIT_NOFILE, (1024, 1024)), (child.die_above_megabytes, MEMORY_CAP := 400)
    )
    regular = await Visitor(server).arrive()
    assert await regular.say("hello") == 202

    async def handlers():
        for number, text in enumerate([*FAILURES, "group_once", "insist_ask", "many_actions", *["stubborn"] * 64]):
            await server.deliver(fakes.web.message(text, chat=f"unruly{number}"))
        for fake in (fakes.feishu, fakes.dingtalk, fakes.whatsapp):
            for text in ("hang_threads", f"say {SPARSE_TABLE[:3800]}"):
                await server.deliver(fake.message(text, chat=text[:3]))
        await server.deliver(fakes.dingtalk.message("bullets", chat="bullets"))

    async def hoard_streams():
        visitor = await Visitor(server).arrive()
        await visitor.say(f"say {SPARSE_TABLE}")
        statuses = [await visitor.hold_stream() for _ in range(1100)]
        assert (statuses.count(200), statuses.count(429)) == (10, 1090)
        return visitor

    async def crowd():
        statuses = [await (await Visitor(server).arrive()).say("😀" * 20_000) for _ in range(400)]
        assert set(statuses) == {202, 429}

    async def ordinary(fake):
        for number in range(10):
            for _ in range(2):
                await server.deliver(fake.message(f"ordinary {number}", id=f"o{number}", chat="ordinary"))
            await asyncio.sleep(0.5)
        await server.deliver(fake.message("use_thread", chat="ordinary"))

    platforms = [getattr(fakes, name) for name in server.config["channels"]]
    _, hoarder, *_ = await asyncio.gather(handlers(), hoard_streams(), crowd(), *map(ordinary, platforms))
    assert await regular.say("still here") == 202
    await server.quiet()
    for fake in platforms:
        shown = [text for text in await fake.replies(server, "ordinary") if "ordinary" in text or "thread" in text]
        assert (shown[:-1], "from a thread" in shown[-1]) == ([f"re: ordinary {n}" for n in range(10)], True)
    assert await regular.replies() == ["re: hello", "re: still here"]
    assert sum("|-|-" in text for text in fakes.whatsapp.shown) == 1
    assert server.alive, f"it took more than {MEMORY_CAP} MB"
    assert [action["name"] for action in await server.actions("--needs-person")] == ["risky"]
    hoarder.leave()
    assert await server.stop() == 0
