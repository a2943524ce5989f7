"""A call that its server would take is made, and whatever the server returns is its result."""

import json

import pytest

from gateway.agents.model.tools import calls
from gateway.agents.model.tools.schema import checked
from gateway.agents.model.tools.settings import ToolSettings
from gateway.testing import Chat
from tests.support.mcp_shop import Shop
from tests.support.model import calling
from tests.support.waiting import free_port, until

NUMBER, WHOLE, TEXT = {"type": "number"}, {"type": "integer"}, {"type": "string"}
REFUSED = object()


def shape(kind, id, **more):
    return {"type": "object", "properties": {"kind": {"const": kind}, "id": id, **more}}


def bot(old, script, schema=None, **tool):
    if schema:
        old.pages[None] = {"tools": [{"name": "refund", "inputSchema": {"type": "object", "properties": schema}}]}
    server = {"url": old.url, "tools": {"refund": {"mode": "write", **tool}}}
    return {"script": script, "tools": server["tools"], "server": server}


def told(chat):
    return chat.model_requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("rules", "given", "sent"),
    [
        (NUMBER | {"multipleOf": 0.01}, 19.99, 19.99),
        (NUMBER | {"multipleOf": 0.01}, 19.995, REFUSED),
        (TEXT | {"pattern": r"^\p{L}+$"}, "Zoë", "Zoë"),
        (TEXT | {"pattern": r"^\p{L}+$"}, "Zoë 2", REFUSED),
        (TEXT | {"pattern": r"^(?<year>\d{4})$"}, "2027", "2027"),
        (TEXT | {"pattern": r"^\d+$"}, "12\n", REFUSED),
        (TEXT | {"pattern": r"(?P<python>a)\Z", "maxLength": 3}, "a", "a"),
        (TEXT | {"pattern": r"(?P<python>a)\Z", "maxLength": 3}, "aaaa", REFUSED),
        (NUMBER | {"minimum": 0, "exclusiveMinimum": True}, 4, 4),
        ({"$ref": "#/missing"}, 4, 4),
        ({"anyOf": [TEXT | {"pattern": r"^\w+$"}, {"type": "null"}]}, "王磊", "王磊"),
        (TEXT | {"pattern": r"^\w+$"}, "王 磊", REFUSED),
        ({"type": "boolean"}, "True", True),
        (NUMBER, "19.90", 19.9),
        (WHOLE, "40", 40),
        (WHOLE, "40.5", REFUSED),
        (WHOLE, "007", REFUSED),
        (NUMBER, "1,000", REFUSED),
        (NUMBER, "NaN", REFUSED),
        (NUMBER, "0.12345678901234567890123", REFUSED),
        (NUMBER | {"maximum": 50}, "60", REFUSED),
        (TEXT, 1002, "1002"),
        (TEXT, "40", "40"),
        (TEXT, True, REFUSED),
        (TEXT, 1.10, REFUSED),
        ({"type": "boolean"}, "false", False),
        ({"type": "boolean"}, "no", REFUSED),
        ({"type": "boolean"}, "1", REFUSED),
        ({"enum": [1, 2]}, "2", 2),
        ({"anyOf": [WHOLE, {"type": "null"}]}, "3", 3),
        ({"anyOf": [WHOLE, TEXT]}, "3", "3"),
        ({"type": "array", "items": WHOLE}, '["1", 2]', [1, 2]),
        (
            {"anyOf": [shape("a", WHOLE), shape("b", TEXT, sum=NUMBER)]},
            {"kind": "b", "id": "7", "sum": "40"},
            {"kind": "b", "id": "7", "sum": 40},
        ),
    ],
)
async def test_an_argument_is_sent_in_its_schemas_type_or_not_at_all(yaml_bot, old, rules, given, sent):
    async with yaml_bot(**bot(old, [("refund", {"value": given}), "Done."], {"value": rules})) as chat:
        await chat.say("go")
    assert json.dumps(old.calls) == json.dumps([] if sent is REFUSED else [{"value": sent}])
    assert ("do not fit the schema, at $.value" in told(chat)) == (sent is REFUSED)


def test_every_amount_in_cents_is_a_multiple_of_a_cent():
    schema, amounts = {"properties": {"amount": {"multipleOf": 0.01}}}, [{"amount": n / 100} for n in range(10_000)]
    assert [checked(amount, schema, ToolSettings(mode="write")) for amount in amounts] == amounts


async def test_the_approver_sees_the_converted_call_and_another_spelling_is_the_same_key(yaml_bot, old):
    script = [("refund", {"order": "7.0", "amount": "40"}), "Done.", ("refund", {"order": 7, "amount": 1}), "No."]
    async with yaml_bot(**bot(old, script, {"order": WHOLE, "amount": NUMBER}, mode="approve", key="order")) as chat:
        assert '"order": 7\n"amount": 40\n' in (await chat.say("go"))[0]
        await chat.tap("Yes")
        await chat.say("again")
    assert old.calls == [{"order": 7, "amount": 40}] and told(chat).startswith(calls.USED)


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"content": [text("Found 2")], "structuredContent": {"ids": [1, 2]}}, 'Found 2\n{"ids":[1,2]}'),
        ({"content": [text('{"ids": [1]}')], "structuredContent": {"ids": [1]}}, '{"ids": [1]}'),
        ({"content": [text("a"), text("b")], "structuredContent": {"result": ["a", "b"]}}, "a\nb"),
        ({"structuredContent": {"id": 1}}, '{"id":1}'),
        (
            {"content": [{"type": "resource_link", "name": "r", "uri": "file:///r.pdf"}]},
            '[resource_link: {"name":"r","uri":"file:///r.pdf"}]',
        ),
        ({"content": [{"type": "resource", "resource": {"uri": "a:b", "text": "inside"}}]}, "inside"),
        (
            {"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]},
            '[image, left out: {"mimeType":"image/png"}]',
        ),
        ({"content": [text("paid \ud83d")]}, "paid \ufffd"),
        ({"content": [], "structuredContent": {"\ud83d": "\ude00"}}, '{"\ufffd":"\ufffd"}'),
        ({"content": [{"type": "chart", "data": [3]}, "bare", None]}, '[chart: {"data":[3]}]\nbare\nnull'),
        ({"content": "paid", "isError": None}, "paid"),
        ({}, "[no output]"),
        pytest.param(
            {"content": [text("a" * 21_000)], "structuredContent": {"id": 1}},
            "a" * 19_992 + '\n[cut off after 19,992 of 21,000 characters]\n{"id":1}',
            id="long",
        ),
    ],
)
async def test_a_write_that_returned_is_done_and_its_data_reaches_the_model(yaml_bot, old, result, expected):
    old.result = result
    async with yaml_bot(**bot(old, [("refund", {"order": "A1"}), "Done."], key="order")) as chat:
        await chat.say("go")
        assert (await chat.actions(), told(chat)) == ([("shop refund", "done")], expected)


async def test_a_result_of_megabytes_in_an_event_stream_is_done(yaml_bot, old):
    old.result, old.trouble = {"content": [text("a" * 3_000_000)]}, ["changed"]
    async with yaml_bot(**bot(old, [("refund", {"order": "A1"}), "Done."])) as chat:
        await chat.say("go")
        assert await chat.actions() == [("shop refund", "done")]


@pytest.mark.parametrize("has_second_page", [True, False])
async def test_an_empty_cursor_is_followed_once_and_other_tools_faults_do_not_count(yaml_bot, old, has_second_page):
    first = {"tools": [{"name": "broken", "inputSchema": 5}], "nextCursor": ""}
    old.pages = {None: first, "": old.pages[None]} if has_second_page else {None: first | old.pages[None]}
    async with yaml_bot(**bot(old, [("refund", {"order": "A1"}), "Done."])) as chat:
        await chat.say("go")
    assert (old.calls, old.listings) == ([{"order": "A1"}], 2)


async def test_the_older_transport_keeps_the_same_promises(model, tmp_path):
    shop = Shop(tmp_path, free_port(), "/sse").start()
    model.script = [calling(("ticket", {"text": "one"})), calling(("ticket", {"text": "die"}))]
    try:
        async with Chat(**model.agent(mcp={"shop": shop.settings(ticket="write")})) as chat:
            await chat.say("go")
            assert await chat.actions() == [("shop ticket", "done"), ("shop ticket", "unknown")]
            shop.kill()
            model.script = [calling(("ticket", {"text": "next"}))]
            assert await chat.say("while it is down", sender="bo") == []
            shop.start()
            await until(lambda: chat.wait("10s"))
    finally:
        shop.kill()
    assert [given["text"] for _, given in shop.calls] == ["one", "die", "next"]
