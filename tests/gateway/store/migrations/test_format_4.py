"""What 0.4.0 stored carries on in this gateway. A gateway was killed with work in every state, and its store dumped.

The files are never edited or made again. Their deadlines are a century away, and the test ends each sleep itself.
"""

import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest

from gateway.model.documents import Record, StoredReply
from gateway.store.base import TABLES
from tests.support.mcp_client import call, with_account
from tests.support.mcp_shop import Shop
from tests.support.model import calling, said
from tests.support.platforms import Web
from tests.support.releases import opened, restore
from tests.support.waiting import until

AGENT, TEN_YEARS = Path(__file__).with_name("format_4_agent.py"), "3650d"


@pytest.fixture
def frozen(configure, fakes, model, tmp_path):
    """The gateway as it was configured then. An open request stands only while its tool's settings stay the same."""

    def upstream(**asking):
        refund = {"mode": "approve", "key": "order", "timeout": TEN_YEARS, **asking}
        return {"command": ["sh", "shop.sh"], "tools": {"ticket": "write", "refund": refund}}

    shop, clerk = Shop(tmp_path), Web()
    (tmp_path / "shop.sh").write_text(f"exec {shlex.join(shop.command)}")
    clerk.path = "/webhooks/web/clerk"
    server = configure(
        agent={"type": "python", "handler": f"{AGENT}:handle", "question_timeout": TEN_YEARS},
        agents={
            "clerk": model.agent(mcp={"shop": upstream()}, reminders=True),
            "ticks": {"type": "python", "handler": f"{AGENT}:tick"},
        },
        account={"ttl": TEN_YEARS},
        web={"desk": {"to": "slack/main:chat:CDESK", "by": ["UBO"], "wait": TEN_YEARS, "idle": TEN_YEARS}},
        slack={},
        history=TEN_YEARS,
        timezone="UTC",
    )
    server.config["channels"]["web"]["clerk"] = {**clerk.settings(), "agent": "clerk", "ttl": TEN_YEARS}
    server.config["channels"]["schedule"] = {"minutely": {"cron": "* * * * *", "text": "report", "agent": "ticks"}}
    with_account(server, upstream(to="web/main:chat:office", by=["boss"]), ttl=TEN_YEARS, wait=1)
    server.env["XDG_STATE_HOME"] = str(tmp_path / "state")  # another test's copy has left marks under the same identity
    server.save()
    return SimpleNamespace(server=server, shop=shop, clerk=clerk)


async def wake(tx, id):
    record = await tx.need(Record, id)
    record.due = tx.now
    tx.put(record)


async def states(server):
    """Of the messages that the files name, by their ids."""
    found = {message["key"].rpartition("|")[2]: message["state"] for message in await server.messages()}
    return {id: found[id] for id in ("paid", "bill", "nap", "unsure", "raise", "cut", "next", "refunded", "asking")}


@pytest.mark.long
@pytest.mark.every_store
async def test_waiting_work_carries_on_and_done_work_is_not_repeated(frozen, fakes, model, request):
    server, shop, clerk, web, slack = frozen.server, frozen.shop, frozen.clerk, fakes.web, fakes.slack
    restore(server, 4, request)
    async with opened(server) as store:
        await store.upgrade()
        assert [kind.__name__ for kind in TABLES if not [item async for item in store.every(kind)]] == []
        records = [record async for record in store.every(Record)]
        (relay,) = [record for record in records if record.desk_work]
        card = await store.view(lambda tx: tx.need(StoredReply, relay.desk_work.card))
        for record in records:
            if record.waits_for == "time":
                await store.write(wake, record.id)
    assert [*(await states(server)).values()] == [
        *("done", "waiting", "waiting", "interrupted", "failed", "running", "queued", "done", "waiting")
    ]
    ticks = {record.key.rpartition("|")[2] for record in records if record.channel == "schedule/minutely"}
    await server.start()

    # What was done: a message, a business key, a send, and a write through the `mcp` channel.
    await server.deliver(web.message("charge", id="paid", chat="a"))
    await server.deliver(web.message("charge", chat="a", wait=30))
    assert await web.replies(server, "a") == ["charge 77"] * 2
    assert (await server.send(web.address("s"), "news", "news")).headers["Idempotent-Replayed"] == "true"
    ticket = await until(lambda: outcome(server, "ticket", text="printer"))
    assert (ticket.state, ticket.call["repeat"], ticket["content"][0]["text"]) == ("done", True, "ticket opened")

    # What waited for a yes: a handler, another agent's call, and a model's.
    assert (await call(server, "refund", order="C3")).state == "waiting"
    await web.approve(server, "b")
    (question,) = [shown for shown in await web.replies(server, "office") if shown.buttons]
    await server.deliver(web.tap(question, "Yes", chat="office", group=True, sender="boss"))
    await until(lambda: shop.calls)
    model.script += [calling(("refund", {"order": "A1"})), said("B2 is refunded, and A1 was before.")]
    await clerk.approve(server, "m")

    # What waited for a person: a hand-over, and an action in doubt.
    await server.deliver(web.message("still there?", chat="h"))
    (passed,) = await slack.sees(1)
    assert "still there?" in passed and card.platform_id == f"CDESK:{passed.thread}"
    for text in ("On its way.", "/done"):
        await server.deliver(slack.message(text, chat="desk", sender="bo", group=True, thread_ts=passed.thread))
    assert (await server.cli("actions", "resolve", "web|main|c|unsure", "--done")).code == 0

    async def is_all_done():
        return {"queued", "running", "waiting"}.isdisjoint(await server.states())

    await until(is_all_done)
    await server.quiet()
    assert {id: state for id, state in (await states(server)).items() if state != "done"} == {
        "raise": "failed",
        "cut": "interrupted",
    }
    assert sorted(server.effects) == ["after", "next", "pay"]
    assert [(name, arguments["order"]) for name, arguments in shop.calls] == [("refund", "C3"), ("refund", "B2")]
    assert (await call(server, "refund", order="C3")).state == "done"
    _, costs, file, _, paid = await web.replies(server, "b")
    assert (costs, file.data, paid) == ("it costs 10", b"no funds", "pay 77, 10, 0, 2, done")
    assert [(await web.replies(server, chat))[-1] for chat in "ncds"] == ["after 77", "next 77", "re: 你好", "news"]
    assert (await clerk.replies(server, "m"))[-1] == "B2 is refunded, and A1 was before."
    assert ["water the plants" in shown for shown in await clerk.replies(server, "r")] == [True, False, True]
    *_, answer, back = await web.replies(server, "h")
    assert ("On its way." in answer, back) == (True, "You are now writing to the bot again.")
    assert [shown.thread for shown in slack.shown] == [passed.thread] * 2
    assert ticks and ticks.isdisjoint(server.journal("ticks"))
    assert not (fakes.whatsapp.shown or fakes.dingtalk.shown or server.events("store_rewound"))


async def outcome(server, tool, **arguments):
    """None until the tool's server has started."""
    answer = await call(server, tool, **arguments)
    return answer if "once-gateway/call" in answer.get("_meta", {}) else None
