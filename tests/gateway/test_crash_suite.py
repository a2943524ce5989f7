"""SIGKILL before and after every durable write from webhook to reply, then restart, redeliver and count."""

import itertools
import time
from collections import Counter
from contextlib import suppress
from functools import partial

import aiohttp
import pytest
from aiohttp import web

from tests.support import child, crashes, mcp_client
from tests.support.agent import PICTURE, contents
from tests.support.desk import passed_on
from tests.support.mcp_shop import Shop
from tests.support.model import calling, said
from tests.support.platforms.hooks import GitHub
from tests.support.shop import code
from tests.support.waiting import free_port, until, zone_at_noon

pytestmark = pytest.mark.long


async def converse(server, fake, chat):
    """Ask for the work, and answer each question that shows. A platform delivers all of it again after a crash."""
    acked = []
    with suppress(aiohttp.ClientError):
        await server.deliver(fake.message("consent", id="the-one", chat=chat))
        acked.append("the-one")
        await rests(server)
        while server.alive and len(shown := questions(await fake.replies(server, chat))) >= len(acked):
            question, id = shown[len(acked) - 1], f"answer-{len(acked)}"
            if question.buttons:
                await server.deliver(fake.tap(question, "Yes", id=id, chat=chat))
            else:  # a bare yes comes too soon to count, except on the Web API, and gets the question with its code
                text = "yes" if question == "Mail it?" else f"yes {code(question)}"
                await server.deliver(fake.message(text, id=id, chat=chat))
            acked.append(id)
            await rests(server)
    return acked


def questions(shown):
    return [text for text in shown if text.startswith("Mail it?")]


async def report(server, fake, chat):
    """A cron job's send, and a message that is answered with a preview and a file."""
    acked = []
    with suppress(aiohttp.ClientError):
        assert (await server.send(fake.address(chat), "news", "the-send")).status == 202
        acked.append("the-send")
        await rests(server)
        await server.deliver(fake.message("report", id="the-one", chat=chat))
        acked.append("the-one")
        await rests(server)
    return acked


def rests(server):
    return server.quiet(or_dead=True)


async def crash_at(point, configure, tmp_path, fake, policy, *faults, talk, **config):
    """What the outside world saw, and the store's account of it. None if every edge has been tried."""
    chat, folder, tried = f"chat{point}", tmp_path / str(point), tmp_path / "tried"
    tried.touch()
    tried_before = tried.read_text()
    config = {"agent": {"on_crash": policy}, fake.name: {}, **config}
    server = configure(account={"buttons": policy == "resume", "preview": True}, folder=folder, **config)
    for shared in server.config.keys() & {"postgres", "redis"}:
        server.config[shared]["lease"] = 0.3
    fake.shown.clear()
    await server.start(*faults, (crashes.die_at_untried_write, tried))
    acked = await talk(server, fake, chat)
    await server.kill()
    if tried.read_text() == tried_before:
        return None
    assert len(await server.messages()) >= len(acked), "acknowledged before it was durable"

    await server.start(*faults)
    await talk(server, fake, chat)
    seen = [*await fake.replies(server, chat)], await server.messages(), await server.actions(), await server.audit()
    await server.kill()
    return server.runs, server.effects, *seen


async def crashes_of(*args, at_least=1, **options):
    """Yields what `crash_at` has seen at each point, until every edge has been tried."""
    for point in itertools.count():
        if not (seen := await crash_at(point, *args, **options)):
            break
        yield seen
    assert point >= at_least


def first_words(texts):
    return [text.split()[0] for text in texts]


def check(policy, runs, effects, shown, messages, actions, audit):
    message, *answers = messages
    assert len(effects) <= 1, "an effect was doubled"
    assert set(runs) <= {"consent"} and len(runs) <= 2 + (policy == "resume") + (len(questions(shown)) > 1)
    assert len(answers) == len(questions(shown)), "an answer was lost"
    assert any(answer["owner"] == message["key"] for answer in answers) or not effects, "it was done without consent"

    replies = [action for action in actions if action["kind"] == "reply" and action["name"] != "edit"]
    in_doubt = any(reply["state"] == "unknown" for reply in replies)
    stored, seen = Counter(first_words(reply["text"] for reply in replies)), Counter(first_words(shown))
    assert seen <= stored, "a reply was doubled"
    assert stored["sent"] <= 1 and stored["draft"] <= max(1, stored["Mail"]), "a reply was stored twice"
    assert stored["Mail"] <= max(1, len(answers)) or in_doubt, "a question was repeated though no answer called for it"
    unseen = [reply for reply in replies if reply["state"] != "done"]
    assert stored - seen <= Counter(first_words(reply["text"] for reply in unseen)), "a reply vanished"
    assert all(reply["needs_person"] or reply["name"] in ("question", "repeat") for reply in unseen)
    if message["state"] == "done":
        assert (effects, stored["sent"]) == (["mail"], 1)
    elif message["state"] == "waiting":
        assert in_doubt and not effects
    else:
        assert (message["state"], message["needs_person"]) == ("interrupted", True)
        assert replies[-1]["name"] == "notice", "the sender was not told"
    states = [action["state"] for action in actions if action["kind"] == "action"]
    assert states in ([["done"], ["unknown"]] if effects else [[], ["unknown"]]), "the log and the world disagree"
    assert message["state"] != "done" or states == ["done"], "it went on past an action in doubt"
    if policy == "resume":
        assert message["state"] == "done" or states == ["unknown"] or in_doubt

    approvals = [row["id"] for row in audit if row["outcome"] == "approved"]
    counted = [answer for answer in answers if answer["owner"] == message["key"]]
    assert len(approvals) == len(counted), "the audit trail lost or doubled a decision"
    attempts = [(row["outcome"], row["decision"]) for row in audit if row["kind"] == "action"]
    assert attempts == [(state, approvals[-1]) for state in states], "the audit trail and the log disagree"


async def sweep(configure, tmp_path, fake, policy, *faults):
    states = []
    async for seen in crashes_of(configure, tmp_path, fake, policy, *faults, talk=converse):
        check(policy, *seen)
        states.append(seen[3][0]["state"])
    return states


# Between the two sweeps, each channel meets both policies, and so does each store.
@pytest.mark.parametrize(
    ("new_store", "channel", "policy"),
    [
        ("sqlite", "dingtalk", "resume"),
        ("sqlite", "whatsapp", "hold"),
        ("redis", "feishu", "hold"),
        ("postgres", "web", "resume"),
    ],
    indirect=["new_store", "channel"],
)
@pytest.mark.exhaustive(after=1)
async def test_no_crash_doubles_anything_or_loses_it_unrecorded(configure, tmp_path, channel, policy):
    states = await sweep(configure, tmp_path, channel, policy)
    assert len(states) >= 24
    assert {"done", "interrupted"} <= set(states)
    around_the_effect = itertools.product(["before", "after"], ["started", "done"])
    assert all(f"{side} Action 0 {state} 0" in (tmp_path / "tried").read_text() for side, state in around_the_effect)


@pytest.mark.parametrize(
    ("new_store", "channel", "policy"),
    [
        ("postgres", "dingtalk", "hold"),
        ("sqlite", "whatsapp", "resume"),
        ("redis", "feishu", "resume"),
        ("sqlite", "web", "hold"),
    ],
    indirect=["new_store", "channel"],
)
@pytest.mark.exhaustive
async def test_no_crash_doubles_a_send_or_a_file_or_leaves_a_card_spinning(configure, tmp_path, channel, policy):
    async for seen in crashes_of(configure, tmp_path, channel, policy, talk=report, at_least=20):
        _, _, shown, (_, message), actions, _ = seen
        assert len({*shown}) == len(shown), "something was doubled"
        assert not any(text.spinning or text in ("so far", "…") for text in shown), "a draft was left"
        in_doubt = {action["text"] for action in actions if action["needs_person"]}
        assert {"news", *(["report", "[a.pdf]"] if message["state"] == "done" else [])} <= {*shown, *in_doubt}
        assert message["state"] in ("done", "interrupted" if policy == "hold" else "done")
        assert all(text.data == contents(9) for text in shown if text == "[a.pdf]")


@pytest.mark.exhaustive
async def test_no_crash_doubles_a_file_on_slack_or_shows_a_half_finished_upload(configure, tmp_path, fakes):
    async def ask_for_a_file(server, fake, chat):
        with suppress(aiohttp.ClientError):
            for type in ("app_mention", "message"):
                await server.deliver(fake.message("picture", id=chat, chat=chat, group=True, type=type))
            await rests(server)
            return [chat]
        return []

    async for seen in crashes_of(configure, tmp_path, fakes.slack, "resume", talk=ask_for_a_file, at_least=10):
        _, _, shown, (message,), actions, _ = seen
        in_doubt = {action["text"] for action in actions if action["needs_person"]}
        assert message["state"] == "done"
        assert [text.data for text in shown] == [PICTURE] or (in_doubt and not shown)


async def nap(server, fake, chat):
    """A message that acts, sleeps for a moment, and acts again."""

    async def is_over():
        return not server.alive or await server.states() != ["waiting"]

    with suppress(aiohttp.ClientError):
        await server.deliver(fake.message("nap", id="the-one", chat=chat))
        for _ in range(2):
            await rests(server)
            await until(is_over)
        await rests(server)
        return ["the-one"]
    return []


@pytest.mark.exhaustive
async def test_no_crash_wakes_a_sleep_twice_or_never(configure, tmp_path, fakes):
    async for seen in crashes_of(configure, tmp_path, fakes.feishu, "resume", talk=nap):
        _, effects, shown, (message,), actions, _ = seen
        assert effects == ["before", "after"][: len(effects)]
        if message["state"] == "done":
            assert (effects, shown) == (["before", "after"], ["awake"])
        else:
            assert message["state"] == "interrupted" and "unknown" in [action["state"] for action in actions]
    assert "after Record 0 waiting 0" in (tmp_path / "tried").read_text()


async def forward(server, fake, chat):
    """An event that the `echo` agent passes on to a chat."""
    with suppress(aiohttp.ClientError):
        await server.deliver(GitHub().event("Totals are wrong", id="the-one"))
        await rests(server)
        return ["the-one"]
    return []


async def test_no_crash_forwards_an_event_twice_or_never(configure, tmp_path, fakes):
    fakes.hook, agent = GitHub(), {"type": "echo"}
    configure = partial(configure, hook={"to": fakes.feishu.address()})
    async for seen in crashes_of(configure, tmp_path, fakes.feishu, "resume", talk=forward, agent=agent):
        _, _, shown, (message,), _, _ = seen
        assert (message["state"], ["Totals are wrong" in text for text in shown]) == ("done", [True])
    assert "before StoredReply 0 done 0" in (tmp_path / "tried").read_text()


async def poll(server, fake, chat):
    """Telegram offers the update until an offset confirms it, and never after. So a second call adds nothing."""
    if not fake.calls[chat]:
        fake.calls[chat].append(fake.offer(fake.message("work", id=chat, chat=chat)))
    await until(lambda: not (fake.pending and server.alive))
    await rests(server)
    return [] if fake.pending else [chat]


@pytest.mark.exhaustive
async def test_no_crash_loses_or_doubles_a_polled_update(configure, tmp_path, fakes):
    polling = {"talk": poll, "telegram": {"mode": "stream"}}
    async for seen in crashes_of(configure, tmp_path, fakes.telegram, "resume", **polling):
        _, effects, shown, (message,), actions, _ = seen
        assert len(effects) <= 1 and len({*first_words(shown)}) == len(shown), "something was doubled"
        in_doubt = any(action["needs_person"] for action in actions)
        assert in_doubt or (message["state"], effects, shown[-1]) == ("done", ["mail"], "sent receipt")
    assert {"before Record 0 queued 0", "after Record 0 queued 0"} <= {*(tmp_path / "tried").read_text().splitlines()}


async def use_tools(server, fake, chat):
    """A message that needs a read, a write and an approved write, and the tap that approves it."""
    acked = []
    with suppress(aiohttp.ClientError):
        await server.deliver(fake.message("refund", id="the-one", chat=chat))
        acked.append("the-one")
        await rests(server)
        if server.alive and (asked := [text for text in await fake.replies(server, chat) if text.buttons]):
            await server.deliver(fake.tap(asked[0], "Yes", id="the-answer", chat=chat))
            acked.append("the-answer")
            await rests(server)
    return acked


@pytest.mark.exhaustive
async def test_no_crash_doubles_a_tools_write_or_makes_it_unapproved(configure, tmp_path, fakes, listen, request):
    async def model(request):
        turns.append(has_results := (await request.json())["messages"][-1]["role"] == "tool")
        calls = ("lookup", {"order": "A1"}), ("ticket", {"text": "x"}), ("refund", {"order": "A1"})
        return web.json_response(said("Refunded.") if has_results else calling(*calls))

    shop, turns, ends = Shop(tmp_path, free_port()).start(), [], Counter()
    request.addfinalizer(shop.kill)
    tools = shop.settings(lookup="read", ticket="write", refund={"mode": "approve", "key": "order"})
    base_url = await listen([web.post("/chat/completions", model)])
    agent = {"type": "openai", "base_url": base_url, "model": "m", "mcp": {"shop": tools}}
    async for seen in crashes_of(configure, tmp_path, fakes.feishu, "resume", talk=use_tools, agent=agent):
        _, _, shown, (message, *answers), actions, _ = seen
        made, logged = Counter(shop.names), {action["name"]: action["state"] for action in actions}
        assert made["ticket"] <= 1 and made["refund"] <= len(answers) <= 1, "a write was doubled or not approved"
        assert made["lookup"] + len(turns) <= 4, "more was repeated than the one step that the crash cut off"
        for tool in ("ticket", "refund"):
            assert logged.get(f"shop {tool}") in ("unknown", "done" if made[tool] else None)
        if message["state"] == "done":
            assert (made["ticket"], made["refund"]) == (1, 1) and shown.count("Refunded.") <= 1
        else:
            assert any(action["needs_person"] for action in actions), "it stopped, and nobody was told"
        ends[message["state"]] += 1
        shop.forget()
        turns.clear()
    assert ends["done"] >= 30 and ends["interrupted"] >= 4


async def call_from_outside(tool, server, fake, chat):
    """Another agent's call, which it repeats until it has an outcome, and the tap that approves it."""
    arguments = {"text": "x"} if tool == "ticket" else {"order": "A1"}
    with suppress(aiohttp.ClientError):
        while (answer := await mcp_client.call(server, tool, **arguments)).state in ("queued", "running", "waiting"):
            await rests(server)
            if answer.state == "waiting" and (asked := [text for text in fake.shown if text.buttons]):
                await server.deliver(fake.tap(asked[0], "Yes", id="the-answer", chat="ops"))
        await rests(server)
        fake.answer = answer
        return ["the-call"]
    return []


@pytest.mark.parametrize("tool", ["ticket", "refund"])
@pytest.mark.exhaustive
async def test_no_crash_doubles_another_agents_write_or_makes_it_unapproved(configure, tmp_path, fakes, request, tool):
    shop, ends, fake = Shop(tmp_path, free_port()).start(), Counter(), fakes.feishu
    request.addfinalizer(shop.kill)
    tools = shop.settings(ticket="write", refund={"mode": "approve", "to": fake.address("ops"), "by": ["ou_ada"]})

    def with_account(**config):
        return mcp_client.with_account(configure(**config), tools, wait=0.2)

    async for seen in crashes_of(with_account, tmp_path, fake, "resume", talk=partial(call_from_outside, tool)):
        _, _, shown, (message, *answers), _, _ = seen
        assert len(shop.calls) <= (len(answers) if tool == "refund" else 1) <= 1, "it was doubled or not approved"
        if fake.answer.state == "done":
            assert len(shop.calls) == 1 and fake.answer["structuredContent"]
        else:
            assert fake.answer.state == "unknown" and message["needs_person"]
        assert len(shown) == 2 * len(answers), "the approver was asked twice, or not told the outcome"
        ends[fake.answer.state] += 1
        shop.forget()
    assert ends["done"] >= 10 and ends["unknown"] >= 2


async def move_clock(server, clock, minutes):
    """Start the gateway anew at a later time, if it still lives. It would not believe a jump while it runs."""
    if server.alive and not clock.read_text():
        await server.stop()
        clock.write_text(str(60 * minutes))
        await server.start(*server.setup)


@pytest.mark.exhaustive
async def test_no_crash_runs_a_tick_twice_or_never(configure, tmp_path, fakes):
    fake, clock = fakes.feishu, tmp_path / "clock"

    def with_schedule(**config):
        clock.write_text("")
        server, due = configure(**config), time.gmtime(time.time() + 1800)
        settings = {
            "cron": f"{due.tm_min} {due.tm_hour} * * *",
            "timezone": "UTC",
            "text": "work",
            "to": fake.address(),
        }
        server.config["channels"]["schedule"] = {"daily": settings}
        return server

    async def tick(server, fake, chat):
        await move_clock(server, clock, 40)
        await until(lambda: not server.alive or server.events("accepted") or server.messages())
        await rests(server)
        return []

    faults = [(child.shift_clock_by_file, clock)]
    async for seen in crashes_of(with_schedule, tmp_path, fake, "resume", *faults, talk=tick):
        _, effects, shown, (message,), actions, _ = seen
        assert len(effects) <= 1 and len({*first_words(shown)}) == len(shown), "something was doubled"
        in_doubt = any(action["needs_person"] for action in actions)
        assert in_doubt or (message["state"], effects, shown[-1]) == ("done", ["mail"], "sent receipt")
    assert {"before Record 0 queued 0", "after Record 0 queued 0"} <= {*(tmp_path / "tried").read_text().splitlines()}


@pytest.mark.exhaustive
async def test_no_crash_sends_a_reminder_twice_or_never(configure, tmp_path, fakes, listen):
    async def model(request):
        has_result = (await request.json())["messages"][-1]["role"] == "tool"
        return web.json_response(said("Set.") if has_result else calling(("remind", {"text": "Tea", "time": due})))

    async def remind(server, fake, chat):
        with suppress(aiohttp.ClientError):
            await server.deliver(fake.message("remind me", id="the-one", chat=chat))
            await rests(server)
            await move_clock(server, clock, 40)
            await until(lambda: not server.alive or has_fired(server))
            await rests(server)
        return []

    async def has_fired(server):
        return "waiting" not in await server.states()

    due = time.strftime("%Y-%m-%dT%H:%MZ", time.gmtime(time.time() + 1800))
    clock, base_url = tmp_path / "clock", await listen([web.post("/chat/completions", model)])
    agent, faults = (
        {"type": "openai", "base_url": base_url, "model": "m", "reminders": True},
        [(child.shift_clock_by_file, clock)],
    )
    clock.write_text("")
    options = {"talk": remind, "agent": agent, "at_least": 20}
    async for seen in crashes_of(configure, tmp_path, fakes.feishu, "resume", *faults, **options):
        _, _, shown, messages, _, _ = seen
        assert ([message["state"] for message in messages], first_words(shown)) == (["done"] * 2, ["I", "Set.", "Your"])
        clock.write_text("")
    assert "after Record 0 done 0" in (tmp_path / "tried").read_text()


@pytest.mark.exhaustive
async def test_no_crash_lets_a_turn_escape_the_budget_or_changes_a_transcript(configure, tmp_path, fakes, listen):
    async def transcribe(request):
        return web.json_response({"text": f"heard {next(numbers)}"})

    async def model(request):
        prompts.append((await request.json())["messages"][0]["content"])
        return web.json_response(said("Heard.") | {"usage": {"prompt_tokens": 100}})

    async def speak_twice(server, fake, chat):
        with suppress(aiohttp.ClientError):
            for id in "one", "two":
                await server.deliver(fake.message("", id=id, chat=chat, type="audio", audio={"id": "voice"}))
                await rests(server)
        return []

    url = await listen([web.post("/chat/completions", model), web.post("/audio/transcriptions", transcribe)])
    endpoint, numbers, fakes.whatsapp.files["voice"] = {"base_url": url, "model": "m"}, itertools.count(), b"OggS"
    agent = {"type": "openai", "on_crash": "resume", "budget": {"person": 100}, **endpoint}
    prompts, options = [], {"talk": speak_twice, "agent": agent, "transcribe": endpoint, "timezone": zone_at_noon()}
    async for seen in crashes_of(configure, tmp_path, fakes.whatsapp, "resume", **options):
        _, _, shown, messages, _, _ = seen
        assert len({*prompts}) == 1 and len(prompts) <= 2, "only the turn that the crash cut off may go uncounted"
        assert messages[1]["state"] == "ignored" and len({*shown}) == len(shown)
        prompts.clear()
    assert "before Usage 0 stored 0" in (tmp_path / "tried").read_text()


@pytest.mark.exhaustive
async def test_no_crash_passes_a_message_to_or_from_the_desk_twice(configure, tmp_path, fakes):
    async def hand_over(server, fake, chat):
        with suppress(aiohttp.ClientError):
            for id, text in ("one", "/human"), ("two", "lamp"):
                await server.deliver(fake.message(text, id=id, chat=chat))
                await passed_on(server)
            for id, text in [("three", "parcel"), ("four", "/done")] if desk.shown else ():
                await server.deliver(desk.message(text, id=id, chat="oc_desk", group=True, parent_id=desk.shown[0].id))
                await passed_on(server)
        return []

    desk, settings = fakes.feishu, {"desk": {"to": "feishu/main:chat:oc_desk", "by": ["ou_ada"]}}
    async for seen in crashes_of(configure, tmp_path, fakes.web, "hold", talk=hand_over, web=settings, at_least=40):
        _, _, shown, messages, _, audit = seen
        assert first_words(shown) == ["I", "You", "**Our", "You"] and shown[2].endswith("parcel")
        assert ["lamp" in text for text in desk.shown] == [False, True, False]
        assert [row["outcome"] for row in audit] == ["begun", "taken", "given back"]
        assert {message["state"] for message in messages} == {"done"}
        desk.shown.clear()


async def test_the_suite_goes_red_without_the_intent_write(configure, tmp_path, fakes):
    with pytest.raises(AssertionError, match="an effect was doubled"):
        await sweep(configure, tmp_path, fakes.feishu, "resume", (child.skip_intent_write,))
