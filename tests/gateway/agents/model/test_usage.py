"""What a model's turns use is recorded once, and a budget holds."""

import asyncio
from functools import partial

import pytest

from gateway.testing import Chat
from tests.support.model import calling, chunk, said
from tests.support.waiting import at_noon, until, zone_at_noon

OVER = "I have reached today's usage limit"


@pytest.fixture
def serve(serve):
    return partial(serve, timezone=zone_at_noon())


def using(turn, tokens_in=90, tokens_out=10):
    return turn | {"model": "m-2030", "usage": {"prompt_tokens": tokens_in, "completion_tokens": tokens_out}}


async def usage(server, by="day"):
    return (await server.cli("usage", "--by", by, "--json")).rows


async def say(server, fake, text, **options):
    delivery = await server.deliver(fake.message(text, **options))
    await server.quiet()
    return delivery


async def test_a_turn_shows_on_its_message_in_the_metrics_and_in_the_usage_view(serve, fakes, model):
    server, model.script = await serve(agent=model.agent()), [using(said("a")), said("no usage is reported")]
    await server.deliver(await say(server, fakes.feishu, "one"))
    await say(server, fakes.feishu, "two", sender="bo", chat="other")
    first, second = [(await server.cli("messages", "show", one["id"])).out for one in await server.messages()]
    assert "m-2030 took" in first and "90 tokens in and 10 out" in first and "(estimated)" in second
    metric = 'gateway_model_tokens_total{channel="feishu/main",direction="in",model="m",source="reported"} 90.0'
    assert metric in await server.admin("/metrics")
    (day,), (account,), (ada, bo) = [await usage(server, by) for by in ("day", "account", "person")]
    assert (day["turns"], day["estimated_turns"], account["account"]) == (2, 1, "feishu/main")
    assert (ada["tokens_in"], bo["sender"], day["tokens_out"]) == (90, "ou_bo", 10 + bo["tokens_out"])
    assert (await server.admin("/api/usage"))["people"] == [ada, bo]
    assert "1 estimated" in (await server.cli("usage")).out


async def test_a_stream_is_asked_for_its_usage_unless_the_endpoint_refuses_that(model):
    refusal = (422, {"detail": [{"type": "extra_forbidden", "loc": ["body", "stream_options"]}]})
    model.script = [
        [chunk("a", "stop"), 'data: {"choices": [], "usage": {"prompt_tokens": 7, "total_tokens": 99}}\n\n']
    ]
    async with at_noon(Chat(**model.agent(extra_body={"stream": True}, budget={"person": 99}))) as chat:
        assert await chat.say("one") == ["a"] and OVER in (await chat.say("two"))[0]
        model.refuses = lambda request: refusal if "stream_options" in request else None
        assert await chat.say("three", sender="bo") == ["answer 3"]
    assert [request.get("stream_options") for request in model.requests] == [{"include_usage": True}] * 2 + [None]


@pytest.mark.every_store
async def test_a_person_over_their_budget_is_told_once_even_across_a_kill_and_an_erasure(serve, fakes, model):
    server, fake = await serve(agent=model.agent(budget={"person": 100})), fakes.feishu
    model.script = [using(said("a")), using(said("b"))]
    await say(server, fake, "one")
    await server.crash()
    for text in ("two", "three"):
        await say(server, fake, text)
    await say(server, fake, "mine", sender="bo", chat="other")
    assert [text[: len(OVER)] for text in await fake.sees(3)] == ["a", OVER, "b"]
    assert await server.states() == ["done", "ignored", "ignored", "done"]
    assert "Erased" in (await server.cli("erase", "--sender", "ou_ada", "--yes")).out
    assert sorted(row["sender"] for row in await usage(server, "person")) == ["", "ou_bo"]
    await say(server, fake, "four")
    assert len(model.requests) == 2 and "ou_ada" not in str(await usage(server, "person"))


async def test_the_next_day_has_a_new_budget_and_the_kept_messages(model):
    model.script = [using(said("a"))]
    async with at_noon(Chat(**model.agent(budget={"person": 100}))) as chat:
        assert [len(await chat.say(text)) for text in ("one", "two", "three")] == [1, 1, 0]
        await chat.wait("1d")
        assert await chat.say("four") == ["answer 2"]
    assert {"two", "three"} <= {*model.prompts[-1]}


async def test_the_operator_is_alerted_at_the_total_and_can_retry_what_it_stopped(serve, fakes, model):
    alerts = {"to": "feishu/main:chat:ops", "every": 0.1}
    server, model.script = await serve(agent=model.agent(budget={"total": 100}), alerts=alerts), [using(said("a"))]
    await say(server, fakes.feishu, "one")
    assert "budget.total reached" in (await fakes.feishu.sees(2))[1] and server.events("budget_spent")
    await say(server, fakes.feishu, "two", sender="bo", chat="other")
    assert await server.states() == ["done", "done", "failed"]
    server.config["agent"]["budget"]["total"] = 1000
    await server.crash()
    assert (await server.cli("messages", "retry", "--all", "--yes")).code == 0
    await until(lambda: len(model.requests) == 2)


@pytest.mark.parametrize(
    ("order", "told"), [("A1", "These steps were done:\n\nshop refund"), ("error", "not been done")]
)
async def test_an_approved_call_is_still_made_and_its_outcome_told(model, shop, order, told):
    model.script = [using(calling(("refund", {"order": order})))]
    tools = shop.settings(refund={"mode": "approve", "errors": "not_done"})
    async with at_noon(Chat(**model.agent(mcp={"shop": tools}, budget={"person": 100}))) as chat:
        await chat.say("refund it")
        await chat.say("hello?", sender="ada", chat="test/main:chat:team")  # so they have been told today
        shown = "\n".join(await chat.tap("Yes"))
    assert told in shown and OVER in shown and (shop.names, len(model.requests)) == (["refund"], 1)


async def test_a_replayed_turn_counts_nothing(serve, fakes, model, shop):
    model.script = [using(calling(("refund", {"order": "A1"}))), using(said("Refunded."))]
    server = await serve(agent=model.agent(mcp={"shop": shop.settings(refund="approve")}), feishu={"buttons": True})
    await say(server, fakes.feishu, "refund it")
    await server.crash()
    await server.deliver(fakes.feishu.tap((await fakes.feishu.sees(1))[0], "Yes"))
    await server.quiet()
    assert [(row["turns"], row["tokens_in"]) for row in await usage(server)] == [(2, 180)]


async def test_a_turn_that_is_stopped_counts_and_one_that_is_refused_does_not(serve, fakes, model):
    server, model.script = await serve(agent=model.agent()), [(401, {}), [asyncio.Event()]]
    await say(server, fakes.feishu, "one")
    assert await usage(server) == []
    await server.deliver(fakes.feishu.message("x" * 4000))
    await until(lambda: len(model.requests) == 2)
    await say(server, fakes.feishu, "/stop")
    (day,) = await usage(server)
    assert day["estimated_turns"] == 1 and day["tokens_in"] > 1000


@pytest.mark.stores_in_turn(but="sqlite")
async def test_replicas_count_each_turn_of_a_groups_members_once(serve, fakes, model):
    first = await serve(agent=model.agent())
    servers, model.script = (first, await serve(agent=model.agent(), **first.store)), [using(said("a"))] * 6
    sent = [fakes.feishu.message("hi", sender=who, chat=chat, group=True) for who in ("ada", "bo") for chat in "xyz"]
    await asyncio.gather(*(server.deliver(delivery) for delivery in sent for server in servers))
    await first.quiet()
    assert [(row["turns"], row["tokens_in"]) for row in await usage(first)] == [(6, 540)]
    assert {row["sender"]: row["turns"] for row in await usage(first, "person")} == {"ou_ada": 3, "ou_bo": 3}
