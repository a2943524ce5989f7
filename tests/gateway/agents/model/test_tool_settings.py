"""The rules of a tool in YAML, and what a change to them does to open requests and used keys."""

import pytest

from gateway.agents.model.tools import calls
from gateway.support.errors import ConfigError
from gateway.testing import Chat
from tests.support.model import FAILED, calling

BOSS = "web/main:user:boss"
ASKS = {"mode": "approve", "to": BOSS, "key": "order"}
SMALL = ASKS | {"unless": {"amount": {"min": 0, "max": 50}}}


def refund(**arguments):
    return "refund", {"order": "A1", **arguments}


def last_told(chat):
    return chat.model_requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("arguments", "is_paid"),
    [({"amount": 50}, True), ({"amount": 0.5}, True), ({"amount": 50.01}, False), ({"amount": -1}, False), ({}, False)],
)
async def test_only_a_call_within_its_bounds_needs_no_question(yaml_bot, shop, arguments, is_paid):
    async with yaml_bot([refund(**arguments), "Paid."], {"refund": SMALL}) as chat:
        shown = await chat.say("Refund it")
    assert (bool(shop.calls), any(text.buttons for text in shown)) == (is_paid, not is_paid)


@pytest.mark.parametrize(
    ("bounds", "value", "asks"),
    [({"one_of": ["7"]}, "7", False), ({"one_of": [7]}, "7", True), ({"min": 0, "max": 50}, "7", True)],
)
async def test_a_value_of_another_type_asks(yaml_bot, bounds, value, asks):
    async with yaml_bot([refund(customer=value), "Paid."], {"refund": ASKS | {"unless": {"customer": bounds}}}) as chat:
        assert any(text.buttons for text in await chat.say("Refund it")) == asks


async def test_a_model_cannot_pay_in_slices_or_under_another_spelling(yaml_bot, shop):
    script = [[refund(amount=50), refund(amount=49), refund(order="order A1", amount=50)], "Paid."]
    async with yaml_bot(script, {"refund": SMALL | {"key_pattern": "A[0-9]+"}}) as chat:
        await chat.say("Refund 149")
        assert last_told(chat) == "Not called: order must match the pattern A[0-9]+."
    assert shop.names == ["refund"]


async def test_a_small_call_does_not_overtake_an_open_request_for_its_key(yaml_bot, shop):
    async with yaml_bot([refund(amount=400), refund(amount=50), "Wait."], {"refund": SMALL}) as chat:
        await chat.say("Refund it")
        await chat.say("Or just 50")
        assert (last_told(chat), shop.calls) == (calls.OPEN, [])


async def test_the_audit_trail_has_the_rule_that_let_a_call_through(model, shop, serve, fakes):
    model.script = [calling(refund(amount=40))]
    server = await serve(agent=model.agent(mcp={"shop": shop.settings(refund=SMALL)}))
    await server.deliver(fakes.feishu.message("go"))
    await server.reaches("done")
    assert "amount is 40, from 0 to 50" in (await server.cli("audit")).out


async def test_tools_with_one_action_share_their_keys(yaml_bot, shop):
    shared = {"mode": "write", "key": "order", "action": "make good"}
    async with yaml_bot([refund(), ("lookup", {"order": "A1"}), "Once."], {"refund": shared, "lookup": shared}) as chat:
        await chat.say("Both, please")
        assert await chat.actions() == [("make good", "done")]
    assert shop.names == ["refund"]


async def test_only_the_listed_senders_are_offered_a_tool_or_can_call_it(yaml_bot, shop):
    async with yaml_bot([refund(), "No.", refund(), "Yes."], {"refund": {"mode": "write", "only": "bo"}}) as chat:
        await chat.say("Refund it")
        assert "tools" not in chat.model_requests[0] and shop.calls == []
        await chat.say("Refund it", sender="bo")
    assert shop.names == ["refund"]


async def test_nobody_approves_their_own_request(yaml_bot, shop):
    tool = {"mode": "approve", "to": "web/main:chat:ops", "by": ["ada", "bo"], "self_approval": False}
    async with yaml_bot([refund(), "Paid."], {"refund": tool}) as chat:
        await chat.say("Refund it")
        await chat.tap("Yes", sender="ada")
        assert shop.calls == []
        assert "Paid." in await chat.tap("Yes", sender="bo")
    async with yaml_bot([refund(), "No."], {"refund": ASKS | {"self_approval": False}}) as chat:
        assert await chat.say("Refund it", sender="boss") == ["No."] and "nobody else" in last_told(chat)


async def test_a_phone_number_is_filled_in_or_the_call_is_refused(yaml_bot, shop):
    tools = {"refund": {"mode": "write", "set": {"customer": "{sender_phone}"}}}
    async with yaml_bot([refund(), "No.", refund(), "Yes."], tools) as chat:
        await chat.say("Refund it", sender="US.1")
        assert "phone number" in last_told(chat)
        await chat.say("Refund it", sender="US.2", sender_aliases=["+15550100"])
    assert [given["customer"] for _, given in shop.calls] == ["+15550100"]


async def test_max_turns_stops_a_model(yaml_bot, shop):
    async with yaml_bot(lambda _: ("lookup", {"order": "A1"}), {"lookup": "read"}, agent={"max_turns": 3}) as chat:
        assert (await chat.say("go"), len(chat.model_requests), len(shop.calls)) == ([FAILED], 3, 2)


@pytest.mark.parametrize(
    ("tool", "error"),
    [
        ({"mode": "write", "set": {"customer": "{phone}"}}, "{phone} is no placeholder"),
        ({"mode": "write", "set": {"customer": ["{{sender}}"]}}, "is no placeholder"),
        ({"mode": "write", "set": {"customer": "{手机}"}}, "is no placeholder"),
        ({"mode": "write", "set": {"customer": {"sender": None}}}, "without quotes"),
        ({"mode": "write", "only": "*"}, "not addresses or"),
        (SMALL | {"key": []}, "unless needs a key"),
        (SMALL | {"key": ["order", "amount"]}, "each slice"),
        (ASKS | {"unless": {"amount": {"max": 50}}}, "give both min and max"),
        (ASKS | {"unless": {"amount": {"min": 0, "max": "fifty"}}}, r"amount\.max"),
        (ASKS | {"unless": {"amont": {"min": 0, "max": 50}}}, "has no argument amont"),
        (ASKS | {"key_pattern": "A-[0-9"}, "no regular expression"),
        ({"mode": "approve", "self_approval": False}, "needs to or by"),
        ({"mode": "write", "only": []}, r"refund\.only"),
    ],
)
async def test_a_rule_that_could_not_hold_is_refused_at_the_start(yaml_bot, tool, error):
    with pytest.raises(ConfigError, match=error):
        await yaml_bot([], {"refund": tool}).__aenter__()


@pytest.mark.parametrize(
    ("tool", "server"),
    [
        ({}, {"headers": {"X-Stage": "production"}}),
        ({"by": ["cy"]}, {}),
        ({"set": {"customer": "{sender}"}}, {}),
        ({"key": ["order", "amount"]}, {}),
        ({"unless": {"amount": {"min": 0, "max": 500}}}, {}),
    ],
)
async def test_other_terms_close_an_open_request_and_both_sides_learn_why(yaml_bot, write_bot, shop, tool, server):
    async with yaml_bot([refund(amount=400)], {"refund": ASKS}) as chat:
        await chat.say("Refund it")
        write_bot({"refund": ASKS | tool}, server=server)
        told = {text.to for text in await chat.restart() if "settings have changed" in text}
        assert told == {BOSS, "web/main:user:ada"} and await chat.tap("Yes") == ["That question is closed."]
    assert shop.calls == []


async def test_another_timeout_or_wording_leaves_a_request_open(yaml_bot, write_bot, shop):
    async with yaml_bot([refund(), "Paid."], {"refund": ASKS}) as chat:
        await chat.say("Refund it")
        write_bot({"refund": ASKS | {"timeout": "9d"}, "lookup": "read"}, notices={"tool": "Shall I?"})
        assert await chat.restart() == [] and "Paid." in await chat.tap("Yes")


async def test_a_renamed_server_keeps_its_keys_or_does_not_start(yaml_bot, write_bot, shop):
    tool = {"mode": "write", "key": "order"}
    async with yaml_bot([refund(), "Paid.", refund(), "Paid before."], {"refund": tool}) as chat:
        await chat.say("Refund it")
        write_bot({"refund": tool}, name="store")
        with pytest.raises(ConfigError, match='keep its keys with `action: "shop refund"`'):
            await chat.restart()
        write_bot({"refund": tool | {"action": "shop refund"}}, name="store")
        await chat.restart()
        await chat.say("Again")
    assert shop.names == ["refund"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"action": "make good"}),
        ({"action": "make good"}, {"action": "make good", "key": "order"}),
        ({}, {"set": {"customer": "{sender_phone}"}}),
        ({}, {"key": []}),
    ],
)
async def test_no_change_frees_keys_in_silence(yaml_bot, write_bot, before, after):
    tool = {"mode": "write", "key": ["order", "customer"], "set": {"customer": "{sender}"}}
    async with yaml_bot([refund(), "Paid."], {"refund": tool | before}) as chat:
        await chat.say("Refund it")
        assert await chat._gateway.check_store() == []
        write_bot({"refund": tool | after})
        await chat.restart()
        assert "used key" in (await chat._gateway.check_store())[0]


async def test_a_write_does_not_overtake_an_open_request_for_a_key_that_it_shares(yaml_bot, shop):
    tools = {"refund": ASKS | {"action": "pay"}, "lookup": {"mode": "write", "key": "order", "action": "pay"}}
    async with yaml_bot([refund(), ("lookup", {"order": "A1"}), "Wait."], tools) as chat:
        await chat.say("Refund it")
        await chat.say("Or credit it")
        assert (last_told(chat), shop.calls) == (calls.OPEN, [])


async def test_a_request_closes_when_its_agent_has_no_tools_any_more(yaml_bot, write_bot):
    async with yaml_bot([refund()], {"refund": ASKS}) as chat:
        await chat.say("Refund it")
        write_bot({}, agent={"mcp": {}})
        assert ["settings have changed" in text for text in await chat.restart()] == [True, True]


async def test_check_says_what_a_change_affects_and_changes_nothing(model, shop, serve, fakes):
    model.script = [calling(refund(amount=1), refund(order="B2", amount=400))]
    server = await serve(agent=model.agent(mcp={"shop": shop.settings(refund=SMALL)}))
    await server.deliver(fakes.feishu.message("go"))
    await server.reaches("waiting")
    server.config["agent"]["mcp"]["shop"] = shop.settings(refund=SMALL | {"key": ["order", "customer"]})
    server.save()
    warnings = (await server.cli("check")).err
    assert "closes its 1 open request" in warnings and "every used key is free again" in warnings
    await server.reaches("waiting")


async def test_chat_names_a_server_that_does_not_start(tmp_path):
    server = "{shop: {command: [no-such-program], tools: {refund: write}}}"
    (path := tmp_path / "config.yaml").write_text(
        f"agent: {{type: openai, mcp: {server}}}\nchannels: {{web: {{main: {{}}}}}}"
    )
    with pytest.raises(ConfigError, match=r"config.yaml:1 agent.mcp.shop.tools.refund: the server cannot be reached"):
        await Chat.from_config(path, model=[]).__aenter__()


async def test_a_script_that_runs_out_fails_the_test(yaml_bot):
    async with yaml_bot([], {"lookup": "read"}) as chat:
        with pytest.raises(AssertionError, match="has no turn to follow"):
            await chat.say("hi")
