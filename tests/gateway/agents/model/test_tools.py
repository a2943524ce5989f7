"""MCP tools, with every call counted by a real server."""

import asyncio
import itertools

import pytest

from gateway.agents.model.tools import calls
from gateway.agents.model.tools.agent import AgentWithTools
from gateway.support.errors import ConfigError
from gateway.testing import Chat
from tests.support.mcp_shop import Shop
from tests.support.model import FAILED, calling, chunk, said
from tests.support.waiting import free_port, until

BOSS = "test/main:user:boss"
REFUND = {"mode": "approve", "to": BOSS, "key": "order", "set": {"customer": "{sender}", "token": "{token}"}}
TOOLS = {"lookup": {"mode": "read", "set": {"customer": "{sender}"}}, "ticket": "write", "refund": REFUND}


def bot(model, shop, server=None, **tools):
    return Chat(**model.agent(mcp={"shop": shop.settings(**tools or TOOLS) | (server or {})}))


def told(model):
    """What the model's latest request says of the calls for the latest message."""
    messages = model.requests[-1]["messages"]
    latest = max(place for place, message in enumerate(messages) if message["role"] == "user")
    return [message["content"] for message in messages[latest:] if message["role"] == "tool"]


async def states(chat):
    return [message["state"] for message in await chat.messages()]


async def test_only_listed_tools_run_with_checked_arguments_and_as_their_sender(model, shop):
    model.script = [
        calling(
            ("lookup", {"order": "A1", "customer": "bo"}),
            ("lookup", {"order": "big"}),
            ("lookup", {"order": "error"}),
            ("ticket", {"text": "x"}),
            ("refund", {"order": "A1", "amount": "all"}),
            ("refund", {"order": "A1", "dry_run": True}),
            ("refund", {"order": " "}),
            ("refund", '{"order": "A1", "amount": NaN}'),
        )
    ]
    async with bot(model, shop, lookup=TOOLS["lookup"], refund=REFUND) as chat:
        assert await chat.say("hi") == ["answer 2"]
    offered = {tool["function"]["name"]: tool["function"]["parameters"] for tool in model.requests[0]["tools"]}
    assert [*offered] == ["lookup", "refund"] and "customer" not in str(offered)
    assert [(name, given["customer"]) for name, given in shop.calls] == [("lookup", "ada")] * 3
    found, big, error, *refused = told(model)
    assert found == "A1 is shipped" and "cut off after 20,000" in big and error.startswith("Error")
    assert all(text.startswith("Not called") for text in refused)


async def test_a_yes_sends_exactly_what_was_shown_and_the_sender_is_served_meanwhile(model, shop):
    order = "A1\n```\u202e"
    model.script = [calling(("refund", {"order": order, "amount": 40})), said("Hello."), said("Refunded.")]
    async with bot(model, shop) as chat:
        shown = {text.to: text for text in await chat.say("refund", sender_name="The Boss")}
        assert "needs approval" in shown["test/main:user:ada"]
        assert (await chat.say("hello"), shop.calls) == (["Hello."], [])
        await chat.restart()
        assert "Refunded." in await chat.tap("Yes")
        await chat.deliver_again()
        await chat.say("thanks")
    ((_, sent),) = shop.calls
    assert (sent["order"], sent["amount"], sent["customer"]) == (order, 40, "ada") and len(sent["token"]) == 32
    assert shown[BOSS].startswith(
        'May I run this? `shop refund`\n\n```\n"order": "A1\\n\\u0060\\u0060\\u0060\\u202e"\n"amount": 40\n'
        f'"customer": "ada"\n"token": "{sent["token"]}"\n```\n\nAsked by `test/main:user:ada`'
    )
    assert len(model.requests) == 4 and "Refunded." in model.prompts[-1][-2]


@pytest.mark.parametrize("outcome", [calls.REFUSED, calls.EXPIRED], ids=["no", "expiry"])
async def test_a_no_and_an_expiry_reach_the_model_and_are_not_asked_again(model, shop, outcome):
    model.script = [calling(("refund", {"order": "A1"}))] * 2
    async with bot(model, shop) as chat:
        await chat.say("refund")
        assert "answer 3" in await (chat.tap("No") if outcome == calls.REFUSED else chat.wait("1d"))
    assert (told(model), shop.calls) == ([outcome, calls.REPEATED + outcome], [])


async def test_a_used_key_asks_nobody_and_shows_its_result_only_to_its_owner(model, shop):
    model.script = [calling(("refund", {"order": "A1"}))]
    async with bot(model, shop) as chat:
        await chat.say("refund")
        await chat.tap("Yes")
        for sender in ("ada", "bo"):
            model.script = [calling(("refund", {"order": " a1 "})), said("Done before.")]
            assert (await chat.say("again", sender=sender))[0] == "Done before."
            assert told(model)[0].startswith(calls.USED) and ("receipt 77" in told(model)[0]) == (sender == "ada")
        last = (await chat.messages())[-1]
        assert last["state"] == "failed" and "someone else has used the key" in last["reason"]
    assert shop.names == ["refund"]


@pytest.mark.parametrize("how", ["hang", "error", "send again"])
async def test_a_keyed_write_without_a_result_waits_for_an_operator(model, shop, how):
    limit = {"call_timeout": 1 if how == "hang" else 30}
    async with bot(model, shop, limit, refund={"mode": "write", "key": "order"}) as chat:
        for _ in range(2):
            model.script = [calling(("refund", {"order": how}))]
            await chat.say("refund")
        assert (await states(chat), told(model)) == (["interrupted", "done"], [calls.IN_DOUBT])
        await chat.resolve("shop refund", done=True)
        await chat.retry()  # its sender has written since
        assert (await states(chat), told(model)) == (["done", "done"], [calls.CONFIRMED])
    assert await until(lambda: shop.names) == ["refund"]


async def test_a_write_that_answered_with_an_error_is_not_repeated_by_the_model_or_by_a_later_entry(model, shop):
    failing = calling(("refund", {"order": "error"}), ("ticket", {"text": "error"}))
    model.script = [failing, failing, (503, {})]
    refund = {"mode": "write", "key": "order", "errors": "not_done"}
    async with bot(model, shop, refund=refund, ticket="write") as chat:
        await chat.say("go")
        await chat.wait("1m")
        assert shop.names == ["refund", "ticket"] and ["Error" in text for text in told(model)] == [True] * 4
        model.script = [calling(("refund", {"order": "error"}))]
        await chat.say("its key is still free")
    assert shop.names[2:] == ["refund"]


async def test_a_stdio_server_that_dies_in_a_write_is_started_again_and_not_sent_it_again(model, tmp_path):
    model.script = [calling(("ticket", {"text": "die"})), calling(("ticket", {"text": "next"}))]
    async with bot(model, shop := Shop(tmp_path)) as chat:
        await chat.say("one")
        await chat.say("two")
        assert await states(chat) == ["interrupted", "done"]
    assert shop.calls == [("ticket", {"text": "die"}), ("ticket", {"text": "next"})]


async def test_a_server_that_is_down_holds_up_only_the_messages_that_need_it(model, shop, tmp_path, monkeypatch):
    monkeypatch.delattr(AgentWithTools, "check_tools")  # `Chat` would refuse to start, unlike `serve`
    down = Shop(tmp_path, free_port())
    model.script = [calling(("ticket", {"text": "x"})), calling(("lookup", {"order": "A1"}))]
    async with Chat(**model.agent(mcp={"a": shop.settings(lookup="read"), "b": down.settings(ticket="write")})) as chat:
        assert await chat.say("a ticket") == []
        chat._clock.now -= 3  # so that the first message is not due again yet
        assert await chat.say("an order", sender="bo") == ["answer 3"]
        down.start()
        try:
            assert await until(lambda: chat.wait("10s")) == ["answer 4"]  # no call waits for it to start
        finally:
            down.kill()
    assert (shop.names, down.names) == (["lookup"], ["ticket"])


async def test_a_busy_model_is_asked_again_and_no_call_repeats(model, shop):
    model.script = [calling(("ticket", {"text": "x"}), ("lookup", {"order": "A1"})), (503, {}), (429, {})]
    async with bot(model, shop) as chat:
        assert [*await chat.say("go"), *await chat.wait("1m"), *await chat.wait("1m")] == ["answer 4"]
    assert shop.names == ["ticket", "lookup"]


@pytest.mark.parametrize("finish", ["tool_calls", "length", None])
async def test_streamed_calls_are_made_only_if_the_stream_is_whole(model, shop, finish):
    first = {"index": 0, "id": "c", "function": {"name": "ticket", "arguments": '{"text"'}}
    rest = {"index": 0, "function": {"arguments": ': "x"}'}}
    model.script = [[chunk(tool_calls=[first]), chunk(tool_calls=[rest]), chunk(finish=finish)]]
    async with bot(model, shop) as chat:
        seen = await chat.say("go"), shop.names
    assert seen == ((["answer 2"], ["ticket"]) if finish == "tool_calls" else ([FAILED], []))


async def test_a_model_that_never_answers_is_stopped(model, shop):
    model.script = [calling(("nothing", {}))] * 30
    async with bot(model, shop) as chat:
        assert (await chat.say("go"), len(model.requests)) == ([FAILED], 25)


async def test_no_crash_repeats_a_write(model, shop):
    async with bot(model, shop) as chat:
        for point in itertools.count():
            shop.forget()
            model.script = [calling(("ticket", {"text": "x"}))] * 2
            finished = await chat.say("go", sender=f"user{point}", crash_at=point)
            await chat.restart()
            await chat.wait("1m")
            state = (await states(chat))[-1]
            assert (state, shop.names) in [("done", ["ticket"]), ("interrupted", ["ticket"]), ("interrupted", [])]
            if finished:
                break
    assert point > 10


async def test_stop_cuts_a_previewed_turn_short(model, shop, serve, fakes):
    model.script = [calling(("ticket", {"text": "x"})), [chunk("So far"), asyncio.Event()]]
    agent = model.agent(reasons=False, mcp={"shop": shop.settings(ticket="write")})
    server = await serve(agent=agent, account={"preview": True})
    await server.deliver(fakes.feishu.message("go"))
    await until(lambda: len(model.requests) == 2)
    await server.deliver(fakes.feishu.message("/stop"))
    await server.reaches("cancelled", "done")
    assert model.requests[0]["stream"] and shop.names == ["ticket"]


async def test_check_lists_each_tool_and_names_what_the_server_lacks(model, shop, configure):
    tools = shop.settings(ticket="write", wipe="approve", lookup={"mode": "read", "set": {"custmer": "{sender}"}})
    result = await configure(agent=model.agent(mcp={"shop": tools})).cli("check", "--live")
    lines = [" ".join(line.split()) for line in result.out.splitlines()]
    assert result.code == 1 and lines[-3:] == [
        "shop ticket write ok",
        "shop wipe approve FAILED: the server has no such tool",
        "shop lookup read FAILED: the tool has no argument custmer",
    ]


@pytest.mark.parametrize(
    ("tool", "error"),
    [
        ({"mode": "write", "to": BOSS}, "need mode: approve"),
        ({"mode": "read", "key": "order"}, "a read may repeat"),
        ({"mode": "approve", "to": "test/main:chat:ops"}, "who may answer"),
        ({"mode": "approve", "to": "test/other:user:boss"}, r"refund\.to"),
        ({"mode": "approve", "too": BOSS}, "did you mean to"),
    ],
)
async def test_a_tool_that_would_not_do_what_it_says_is_refused_at_the_start(model, shop, tool, error):
    with pytest.raises(ConfigError, match=error):
        await bot(model, shop, refund=tool).__aenter__()


async def test_an_approval_is_worded_in_the_language_of_its_request_on_every_entry(model, shop):
    model.script = [calling(("refund", {"order": "A1", "amount": 40})), said("Hello."), said("Refunded.")]
    async with bot(model, shop) as chat:
        shown = {text.to: text for text in await chat.say("请退款")}
        assert shown[BOSS].startswith("是否执行此操作？ `shop refund`") and "申请人" in shown[BOSS]
        assert shown["test/main:user:ada"].startswith("此操作需要审批")
        await chat.say("now in English")
        assert "Refunded." in await chat.tap("是")
    assert len(shop.calls) == 1


async def test_an_edit_is_too_late_once_a_call_was_made_though_the_message_is_put_off(model, shop):
    model.script = [calling(("ticket", {"text": "x"})), (503, {})]
    async with bot(model, shop) as chat:
        assert await chat.say("go", id="first") == []
        chat._clock.now -= 3  # so that it is not due again yet
        assert "going by its earlier text" in str(await chat.say("do not go", edits="first"))
        await chat.wait("1m")
    assert shop.names == ["ticket"]
