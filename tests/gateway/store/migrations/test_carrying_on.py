"""A message that an earlier release left waiting carries on, and repeats nothing."""

import asyncio
import json
import time
from collections import defaultdict
from typing import NamedTuple

import pytest

from gateway.model.documents import Question, Record
from gateway.support.clock import utc_text
from tests.support.endpoint import Endpoint
from tests.support.mcp_shop import Shop
from tests.support.model import calling, said
from tests.support.platforms import Delivery
from tests.support.releases import AGENT, GRAPH, kill, migrate_with_kills, opened, run_release
from tests.support.shop import openings
from tests.support.waiting import until

PYTHON = {"type": "python", "handler": f"{AGENT}:handle"}
STOPPED = "(a notice that it has stopped)"
BRIEF = {"history": 0.3, "account": {"ttl": 0.3}}
exhaustive = pytest.mark.exhaustive
ONE_STORE = ["sqlite", *(pytest.param(store, marks=exhaustive) for store in ("postgres", "redis"))]


class Case(NamedTuple):
    """One chat. In `before`, a text that ends in a space is a request, and is followed by the case's name."""

    before: list[str]
    answers: list[str]  # after the upgrade
    replies: list[str]  # all that is new after the upgrade
    effects: list[str]  # before and after it
    since: int = 1  # the first format whose release can run it


# The bank has failed before the upgrade, and now works.
TRIES = {
    "no declined": Case(["try "], ["no"], ["not paid"], ["fail"]),
    "yes declined": Case(["try "], ["yes"], ["paid"], ["fail", "pay"]),
    "no idempotent": Case(["try "], ["no"], ["not paid"], ["fail"]),
    "yes idempotent": Case(["try "], ["yes"], ["paid"], ["fail", "pay"]),
    "two tries": Case(["insist "], ["no"], [STOPPED], ["fail"] * 2),  # the store does not tell them from `retries`
}
HANDLERS = {
    "own": Case(["own "], ["yes"], ["paid"], ["check", "pay"]),
    "refused": Case(["own "], ["no"], ["not paid"], ["check"]),
    "second question": Case(["twice ", "Ada"], ["yes"], ["paid"], ["greet", "pay"]),
    "gather": Case(["gather ", "yes"], ["yes"], ["paying A", "both"], ["A", "B"], 3),
    "changed reply": Case(["quote "], ["yes", "yes"], ["it costs 900", "Pay?", "paid"], ["pay"]),
    "changed question": Case(["offer "], ["yes", "no"], ["Pay 900?", "not paid"], ["check"]),
    "informed": Case(["book ", "informed "], ["yes"], ["1 True seat 7"], ["book"], 2),
    "informed asleep": Case(["book ", "informed "], ["yes"], ["Go on?", "1 True seat 7"], ["book"], 3),
    "rounds": Case(["rounds "], [], ["round 2", "awake"], ["0", "1", "2"], 3),
    "keyed": Case(["keyed "], [], ["paid"], ["pay"], 3),
    "until": Case(["until "], [], ["paid"], ["pay"], 3),
    "trial": Case(["trial "], [], [STOPPED], [], 3),
    **TRIES,
    "second no": Case(["try ", "yes"], ["no"], ["not paid"], ["fail"] * 2, 3),
    "second yes": Case(["try ", "yes"], ["yes"], ["paid"], ["fail", "fail", "pay"], 3),
    # The releases repeated an idempotent action on each entry.
    "second no idempotent": Case(["try ", "yes"], ["no"], ["not paid"], ["fail"] * 3),
    "second yes idempotent": Case(["try ", "yes"], ["yes"], ["paid"], [*["fail"] * 3, "pay"]),
}
GRAPHS = {
    "own": Case(["own "], ["yes"], ["paid"], ["check", "pay"]),
    "second node": Case(["twice ", "Ada"], ["yes"], ["paid"], ["check", "greet", "pay"]),
    "changed reply": Case(["quote "], ["yes", "yes"], ["it costs 900", "Pay?", "paid"], ["check", "pay"]),
    "changed question": Case(["offer "], ["yes", "no"], ["checking", "Pay 900?", "not paid"], ["check"]),
    **TRIES,
}


class Upgrade:
    """A store that a release serves, and then this gateway."""

    def __init__(self, server, web, old, format):
        self.server, self.web, self.old, self.format = server, web, old, format
        self.seen = defaultdict(int)

    async def say(self, text, chat, **fields):
        await self.server.deliver(self.web.message(text, chat=chat, wait=30, **fields))

    async def listed(self, what):
        """Read the release's admin API, since a look at its store would migrate that."""
        page = await self.server.admin(f"/api/{what}")
        return page.get("rows") or page.get("messages")

    async def is_at_rest(self):
        busy = ["messages?state=queued", "messages?state=running"]
        busy += ["actions?state=queued", "actions?state=started"] if self.format > 1 else []  # these list replies too
        return not any([await self.listed(what) for what in busy])

    async def has_only_long_sleeps(self):
        reasons = [message["reason"] for message in await self.listed("messages?state=waiting") or ()]
        soon = f"asleep until {utc_text(time.time() + 600)}"
        return all(reason > soon for reason in reasons if reason.startswith("asleep"))

    async def has_only_running(self, text):
        """Whether this message is all that the release still works on."""
        running = [message["text"] for message in await self.listed("messages?state=running")]
        return running == [text] and not any(
            [await self.listed(f"actions?state={one}") for one in ("queued", "started")]
        )

    async def has_only_pending(self):
        """Whether each running message has been left to its agent since it last began to run."""
        for message in await self.listed("messages?state=running"):
            events = [one["event"] for one in (await self.server.admin(f"/api/messages/{message['id']}"))["timeline"]]
            if [event for event in events if event in ("running", "pending")][-1] != "pending":
                return False
        return True

    async def has_shown(self, chat, count):
        return len(await self.web.replies(self.server, chat)) == count

    async def happen(self, *chats, with_kills=False, settle=True):
        """Kill the release, and start this gateway with every sleep over."""

        async def end_sleep(tx, id):
            record = await tx.need(Record, id)
            record.due = tx.now
            tx.put(record)

        async def is_migrated():
            return (await self.server.cli("messages", "list")).code == 0

        self.seen |= {chat: len(await self.web.replies(self.server, chat)) for chat in chats}
        kill(self.old)
        self.server.open_gate("upgraded")
        if with_kills:
            await until(self._is_unserved)
            await migrate_with_kills(self.server)
        await until(is_migrated)  # a shared store takes a moment to miss the release
        async with opened(self.server) as store:
            for id in [record.id async for record in store.every(Record) if record.substate == "asleep"]:
                await store.write(end_sleep, id)
        await self.server.start()
        if settle:
            await self.settle()

    async def _is_unserved(self):
        async with opened(self.server) as store:
            return not await store.has_server()

    async def settle(self):
        async def is_nothing_asleep():
            return not any(message["reason"].startswith("asleep") for message in await self.server.messages())

        await self.server.quiet()
        await until(is_nothing_asleep)
        await self.server.quiet()

    async def answer(self, text, chat, **fields):
        """Answer the chat's open question by its code."""
        async with opened(self.server) as store:
            (code,) = [
                q.code async for q in store.every(Question) if q.state == "open" and q.session.endswith(f"|{chat}")
            ]
        await self.server.deliver(self.web.message(f"{text} {code}", chat=chat, **fields))

    async def news(self, chat):
        """The openings of what the chat has been shown since the upgrade."""
        texts = openings(await self.web.replies(self.server, chat))[self.seen[chat] :]
        return [STOPPED if text.startswith("I was interrupted") else text for text in texts]

    def effects(self, case):
        return sorted(line.partition(": ")[2] for line in self.server.effects if line.startswith(f"{case}: "))


@pytest.fixture
def release(configure, start_release, fakes):
    async def release(format, agent, **config):
        server = configure(agent=agent, **config)
        return Upgrade(server, fakes.web, await start_release(format, server), format)

    return release


async def check(upgrade, cases, **options):
    chats = {name: name.replace(" ", "-") for name in cases}

    async def begin(name):
        for text in cases[name].before:
            await upgrade.say(text + name * text.endswith(" "), chats[name])

    await asyncio.gather(*map(begin, cases))
    if upgrade.format > 2:
        await until(upgrade.has_only_long_sleeps)
    await until(upgrade.is_at_rest)
    await upgrade.happen(*chats.values(), **options)
    for turn in range(2):
        for name, case in cases.items():
            for text in case.answers[turn : turn + 1]:
                await upgrade.answer(text, chats[name])
        await upgrade.settle()
    found = {name: (await upgrade.news(chats[name]), upgrade.effects(name)) for name in cases}
    assert {name: found[name] for name, case in cases.items() if found[name] != (case.replies, case.effects)} == {}


@pytest.mark.long
@pytest.mark.parametrize(
    ("new_store", "format", "with_kills"),
    [
        ("sqlite", 3, False),
        ("redis", 2, False),
        *(pytest.param(store, 3, True, marks=exhaustive) for store in ("sqlite", "postgres", "redis")),
        *(pytest.param(store, 2, True, marks=exhaustive) for store in ("sqlite", "postgres")),
        *(pytest.param(store, 1, False, marks=exhaustive) for store in ("sqlite", "redis")),
    ],
    indirect=["new_store"],
)
@pytest.mark.exhaustive(after=1)
async def test_handlers(release, format, with_kills):
    cases = {name: case for name, case in HANDLERS.items() if case.since <= format}
    await check(await release(format, PYTHON), cases, with_kills=with_kills)


@pytest.mark.long
@pytest.mark.parametrize(
    ("new_store", "format"),
    [("sqlite", 3), *(pytest.param(*pair, marks=exhaustive) for pair in (("postgres", 3), ("sqlite", 2)))],
    indirect=["new_store"],
)
@pytest.mark.exhaustive
async def test_graphs(release, format):
    cases = {name: case for name, case in GRAPHS.items() if case.since <= format}
    await check(await release(format, {"type": "langgraph", "graph": f"{GRAPH}:shop"}), cases)


@pytest.mark.parametrize(
    ("new_store", "format"),
    [
        ("postgres", 3),
        *(pytest.param(*pair, marks=exhaustive) for pair in (("sqlite", 3), ("redis", 3), ("sqlite", 2))),
    ],
    indirect=["new_store"],
)
async def test_messages_that_wait_for_someone_else(release, format):
    """For a manager, for another message's question or run, or for an operator."""
    upgrade = await release(format, PYTHON)
    server, web, ada = upgrade.server, upgrade.web, {"group": True}
    await upgrade.say("managed manager", "manager")
    for chat in ("fail", "doubt"):
        for text in (f"{chat} {chat}", "yes"):
            await upgrade.say(text, chat)
    await upgrade.say("try taken business", "taken")
    await upgrade.say("once taken business", "taker")

    await upgrade.say("own answered", "answered", **ada)
    await server.deliver(web.message("block", chat="answered", group=True, sender="bo"))
    await until(lambda: "block" in server.runs)
    await server.deliver(web.tap((await web.replies(server, "answered"))[-1], "Yes", chat="answered", **ada))

    await server.deliver(web.message("block queue", chat="queue"))
    for text in ("own ahead", "try behind"):
        await server.deliver(web.message(text, chat="queue"))
    server.open_gate("queue")
    await until(lambda: upgrade.effects("behind"))
    await until(lambda: upgrade.has_only_running("block"))
    await upgrade.happen("manager", "fail", "doubt", "answered", "queue", "taken")

    await upgrade.answer("yes", "office", group=True, sender="boss")
    await upgrade.answer("no", "taken")
    for text in ("yes", "no"):
        await upgrade.answer(text, "queue")
        await server.quiet()
    (failed,), (unknown,) = await server.messages("--state", "failed"), await server.actions("--needs-person")
    assert (await server.cli("messages", "retry", failed["id"])).code == 0
    assert (await server.cli("actions", "resolve", unknown["id"], "--done")).code == 0
    await server.quiet()

    assert [(await upgrade.news(chat), upgrade.effects(chat)) for chat in ("manager", "fail", "doubt", "answered")] == [
        (["paid"], ["pay"]),
        (["paid"], ["check", "fail", "pay"]),
        (["paid"], ["mail"]),
        ([STOPPED, "paid"], ["check", "pay"]),  # the notice is about the message that was running
    ]
    assert await upgrade.news("queue") == ["paid", "Try again?", "not paid"]
    assert [upgrade.effects(case) for case in ("behind", "doubt idempotent")] == [["fail"], ["fail"]]
    assert upgrade.effects("taken business") == ["fail", "fail"]
    assert await upgrade.news("taken") == ["not paid" if format == 3 else STOPPED]


@pytest.mark.parametrize("new_store", ONE_STORE, indirect=True)
async def test_a_model_that_awaits_a_tools_approval(release, model, tmp_path):
    shop = Shop(tmp_path)
    tools = {"lookup": "read", "ticket": "write", "refund": {"mode": "approve", "key": "order"}}
    upgrade = await release(3, model.agent(mcp={"shop": shop.settings(**tools)}))
    model.script += [
        calling(("lookup", {"order": "A1"}), ("lookup", {"order": "A2"})),
        calling(("ticket", {"text": "broken"}), ("refund", {"order": "A1"})),
        said("Refunded."),
    ]
    await upgrade.say("refund it", "chat1")
    await upgrade.happen("chat1")
    await upgrade.answer("yes", "chat1")
    await upgrade.settle()
    assert (await upgrade.news("chat1"), shop.names) == (["Refunded."], ["lookup", "lookup", "ticket", "refund"])
    assert len(model.requests) == 3
    told = [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool"]
    assert told == ["A1 is shipped", "A2 is shipped", "ticket opened", "receipt 77"]


@pytest.mark.parametrize("new_store", ["sqlite"], indirect=True)
async def test_a_managers_question_is_not_asked_anew_and_used_keys_are_known(release, model, tmp_path):
    shop, refund = Shop(tmp_path), {"mode": "approve", "to": "web/main:user:boss"}
    tools = shop.settings(lookup={"mode": "write", "key": "order"}, refund=refund)
    upgrade = await release(3, model.agent(mcp={"shop": tools}))
    model.script += [calling(("lookup", {"order": "A1"}), ("refund", {"order": "A1"})), said("Refunded.")]
    await upgrade.say("refund it", "chat1")
    await until(lambda: upgrade.has_shown("boss", 1))
    await upgrade.happen("chat1")
    await upgrade.answer("yes", "boss")
    await upgrade.settle()
    assert (await upgrade.news("chat1"), shop.names) == (["Refunded."], ["lookup", "refund"])
    upgrade.server.config["agent"]["mcp"] = {"store": tools}
    upgrade.server.save()
    assert 'action: "shop lookup"' in (await upgrade.server.cli("check")).err


class Agent:
    """An agent over HTTP that answers each post as pending. The test then makes its calls."""

    def __init__(self, upgrade, endpoint):
        self.upgrade, self.endpoint, self.taken = upgrade, endpoint, defaultdict(int)

    async def entered(self, chat):
        """Wait for the chat's next post, and return the function that makes a call of that entry."""

        def posts():
            posted = [json.loads(body)["data"] for _, body in self.endpoint.requests]
            return [data["run"] for data in posted if data["session"].endswith(f"|{chat}")][self.taken[chat] :]

        run = (await until(posts))[0]
        self.taken[chat] += 1

        async def call(name, /, **body):
            path, headers = (
                run["url"].removeprefix(self.upgrade.server.url),
                {"Authorization": f"Bearer {run['token']}"},
            )
            response = await self.upgrade.server.post(Delivery(f"{path}/{name}", json.dumps(body).encode(), headers))
            return await response.json() if response.status == 200 else response.status

        return call

    async def begin(self, chat):
        await self.upgrade.server.deliver(self.upgrade.web.message("hi", chat=chat))
        return await self.entered(chat)


@pytest.mark.parametrize("new_store", ONE_STORE, indirect=True)
async def test_agents_over_http(release, listen):
    """Three wait at the upgrade, one of them after a failure. The others are pending, in the middle of an entry."""
    endpoint = Endpoint()
    endpoint.origin, endpoint.script = await listen(endpoint.routes), [{"pending": True}] * 30
    upgrade = await release(3, endpoint.agent("http", timeout="10m"))
    agent, waiting = Agent(upgrade, endpoint), {"waiting": True}

    def pay(call):
        return call("questions", text="Pay?", approval=True)

    def nap(call):
        return call("sleep", key="nap", duration=0.01)

    async def quote(call, price=10):
        assert (await call("history"), await call("replies", text=f"it costs {price}")) == ({"messages": []}, {})

    async def decline(call):
        assert await call(f"actions/{(await call('actions', name='pay'))['id']}", state="failed") == {}

    async def greet(call):
        assert (await call("history"), await call("replies", text="hello")) == ({"messages": []}, {})
        return await call("questions", text="Name?")

    for chat in ("same", "changed"):
        await quote(call := await agent.begin(chat))
        assert await pay(call) == waiting
    await decline(call := await agent.begin("declined"))
    assert await pay(call) == waiting
    await decline(declining := await agent.begin("declining"))
    await quote(replied := await agent.begin("replied"))
    assert await nap(await agent.begin("acting")) == waiting
    acting = await agent.entered("acting")
    assert await nap(acting) == {}
    await quote(acting)
    mail = (await acting("actions", name="mail"))["id"]
    assert await nap(await agent.begin("woken")) == waiting
    woken = await agent.entered("woken")
    assert await nap(woken) == {}
    assert await greet(await agent.begin("named")) == waiting
    await until(lambda: upgrade.has_shown("named", 2))
    await upgrade.server.deliver(upgrade.web.message("Ada", chat="named"))
    named = await agent.entered("named")
    assert (await greet(named))["answer"] == "Ada"
    await until(upgrade.has_only_pending)
    await upgrade.happen(*agent.taken, settle=False)

    assert (await nap(woken), await woken("finish", reply="awake")) == ({}, {})  # it repeats its last call
    assert (await acting("actions", name="mail"), await acting(f"actions/{mail}", state="done", result=7)) == (409, {})
    await quote(replied)
    for chat, call in (("declining", declining), ("replied", replied), ("acting", acting), ("named", named)):
        assert await pay(call) == waiting
        await until(lambda chat=chat: upgrade.news(chat))
    for chat in agent.taken.keys() - {"woken"}:
        await upgrade.answer("no" if chat.startswith("declin") else "yes", chat)
        call = await agent.entered(chat)
        if chat.startswith("declin"):
            assert await call("actions", name="pay") == 424
        elif chat == "named":
            assert (await greet(call))["answer"] == "Ada"
        elif chat == "acting":
            assert await nap(call) == {}
            await quote(call)
            assert (await call("actions", name="mail"))["result"] == 7
        else:
            await quote(call, 900 if chat == "changed" else 10)
        if (answer := await pay(call)) != waiting:
            assert await call("finish", reply=str(answer["approved"])) == {}
    await upgrade.server.quiet()
    assert {chat: await upgrade.news(chat) for chat in agent.taken} == {
        "same": ["True"],
        "changed": ["it costs 900", "Pay?"],
        "declined": ["False"],
        "declining": ["Pay?", "False"],
        "replied": ["Pay?", "True"],
        "acting": ["Pay?", "True"],
        "woken": ["awake"],
        "named": ["Pay?", "True"],
    }


@pytest.mark.parametrize(
    ("new_store", "format", "config"),
    [
        ("sqlite", 3, {}),
        ("redis", 3, {**BRIEF, "audit": "1d"}),
        ("postgres", 3, BRIEF),
        *(pytest.param("sqlite", format, config, marks=exhaustive) for format in (1, 2) for config in ({}, BRIEF)),
    ],
    indirect=["new_store"],
)
@pytest.mark.exhaustive(after=1)
async def test_a_business_keys_result_goes_only_to_its_first_sender(release, releases, format, config):
    """Once its message and its audit entry are purged, only its chat is known, and that must be a direct one."""
    upgrade = await release(format, PYTHON, **config)
    server, ada, bo = upgrade.server, {"group": True}, {"group": True, "sender": "bo"}
    for key, sender in (("group", ada), ("direct", {}), ("erased", bo))[: 3 if format > 1 and not config else 2]:
        await upgrade.say(f"book {key}", key, **sender)

    async def is_purged():
        has_audit = format == 3 and "audit" not in config and await upgrade.listed("audit")
        return not (has_audit or await upgrade.listed("messages"))

    if config:
        await until(is_purged)
    elif format > 1:
        await run_release(
            releases[format], server, "-m", "gateway", "erase", "--sender", "bo", "--yes", "-c", server.path
        )
    server.config["history"] = "1d"
    await upgrade.happen()

    async def gets(key, chat, sender):
        await upgrade.say(f"book {key}", chat, **sender)
        await server.quiet()
        return (await upgrade.web.replies(server, chat))[-1] == "seat 7"

    assert await gets("group", "elsewhere", ada) == (config != BRIEF)
    assert [await gets("direct", chat, {}) for chat in ("direct", "other")] == [True, False]
    assert [await gets(key, key, bo) for key in ("group", "direct")] == [False, False]
    if len(server.effects) == 3:
        assert not await gets("erased", "erased", bo)
        assert "seat 7" not in str([action for action in await server.actions() if action["key"] == "erased"])
    assert len(server.effects) == len({*server.effects})
