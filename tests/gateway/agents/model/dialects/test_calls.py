"""Tool calls on each API, and what goes back with them."""

import json
from pathlib import Path

import pytest

from gateway.agents.model import prompt
from gateway.testing import Chat
from tests.support.model import FAILED, calling
from tests.support.model_apis import REDACTED, SIGNATURE, THOUGHT, Says

REFUND = ("refund", {"order": "A1"})
ASKS = Says("One moment.", [REFUND, ("cancel", {"order": "B2"})])
# For each API, a turn as it was stored, and how it goes back. Add to this file, but never change what it holds.
FROZEN = json.loads(Path(__file__).with_name("stored_turns.json").read_text())


def tools(old, refund="approve"):
    return {"mcp": {"shop": {"url": old.url, "tools": {"refund": refund, "cancel": "read"}}}}


def messages(request):
    return request.get("input") or request.get("messages") or request["contents"]


async def change(chat, agent):
    chat._agent = agent
    await chat.restart()


@pytest.mark.exhaustive(after=1)
async def test_reasoning_goes_back_with_its_calls_after_a_kill_and_an_approval(vendor, either, old, serve, fakes):
    agent, fake = vendor.agent(**tools(old), extra_body=either), fakes.feishu
    server = await serve(agent=agent, feishu={"buttons": True})
    vendor.script = [ASKS, Says("Refunded.")]
    await server.deliver(fake.message("refund A1"))
    (question,) = [text for text in await fake.sees(2) if text.buttons]
    await server.quiet()
    await server.kill()
    await server.start()
    await server.deliver(fake.tap(question, "Yes"))
    await server.quiet()
    assert (fake.shown.count("One moment."), fake.shown.count("Refunded."), len(vendor.requests)) == (1, 1, 2)
    assert sorted(call["order"] for call in old.calls) == ["A1", "B2"] and THOUGHT not in str(fake.shown) + server.log
    sent = str(vendor.requests[1])
    assert sent.count(SIGNATURE) == 1 and sent.index(THOUGHT) < sent.index("One moment.") < sent.index("receipt 77")
    assert (REDACTED in sent) == (vendor.api == "anthropic")


async def test_a_turn_that_an_earlier_version_stored_goes_back_as_it_did(vendor):
    frozen = FROZEN[vendor.api]
    exchange = prompt.with_results(frozen["stored"], ["receipt 77", "cancelled"], [])
    offers = [{"function": {"name": name, "parameters": {"type": "object"}}} for name in ("refund", "cancel")]
    async with Chat(**vendor.agent()) as chat:
        body = {"messages": [prompt.user("refund A1", []), *exchange], "tools": offers}
        assert (await chat._gateway.agents[""].complete(body, None)).text == "answer 1"
    assert messages(vendor.requests[0])[1:] == frozen["sent"]


async def test_a_turn_is_stored_in_the_gateways_own_form(vendor, either):
    vendor.script = [ASKS]
    async with Chat(**vendor.agent()) as chat:
        completion = await chat._gateway.agents[""].complete({"messages": [prompt.user("hi", [])], **either}, None)
    assert completion.thoughts == {"signed": FROZEN[vendor.api]["stored"]["signed"]}


async def test_reasoning_goes_back_to_a_model_whose_name_the_library_does_not_know(vendor, old):
    vendor.script = [ASKS]
    async with Chat(**vendor.agent(**tools(old, "write"), model="ours")) as chat:
        assert await chat.say("refund") == ["One moment.", "answer 2"]
    assert SIGNATURE in str(vendor.requests[1])


async def test_the_vendors_own_tools_are_offered_beside_ours(vendor, old):
    search = {
        "responses": {"type": "web_search"},
        "anthropic": {"type": "web_search_20250305", "name": "web_search"},
        "gemini": {"googleSearch": {}},
    }[vendor.api]
    vendor.validate = lambda body: None  # it knows only functions
    async with Chat(**vendor.agent(**tools(old), extra_body={"tools": [search]})) as chat:
        assert await chat.say("hi") == ["answer 1"]
    assert search in vendor.requests[0]["tools"] and "refund" in str(vendor.requests[0]["tools"])


async def test_anthropic_gets_no_blank_text_back_and_no_thought_as_a_users(vendors, old, monkeypatch):
    monkeypatch.setattr("tests.support.model_apis.SIGNATURE", "")
    (vendor := vendors["anthropic"]).script = [Says("\n\n", [REFUND])]
    async with Chat(**vendor.agent(**tools(old, "write"))) as chat:
        assert await chat.say("refund") == ["answer 2"]
    sent = [[block["type"] for block in message["content"]] for message in messages(vendor.requests[1])]
    assert sent == [["text"], ["thinking", "redacted_thinking", "tool_use"], ["tool_result"]]


async def test_the_history_has_earlier_calls_without_their_reasoning(vendor, old):
    vendor.script = [ASKS]
    async with Chat(**vendor.agent(**tools(old, "write"))) as chat:
        await chat.say("refund")
        assert await chat.say("thanks") == ["answer 3"]
    sent = str(vendor.requests[2])
    assert "A1" in sent and sent.count("receipt 77") == 2 and SIGNATURE not in sent and THOUGHT not in sent


@pytest.mark.parametrize("to", ["chat", "responses", "anthropic", "gemini"])
async def test_a_waiting_message_goes_on_with_another_api_or_model(vendor, vendors, model, old, to):
    vendor.script, other = [ASKS], vendors.get(to, model)
    async with Chat(**vendor.agent(**tools(old))) as chat:
        await chat.say("refund")
        await change(chat, other.agent(**tools(old), model="another"))
        assert (await chat.tap("Yes"))[-1].startswith("answer")
    sent = str(other.requests[-1])
    assert len(old.calls) == 2 and "receipt 77" in sent and SIGNATURE not in sent and THOUGHT not in sent


async def test_a_message_that_began_on_chat_goes_on_too(vendor, model, old):
    model.script = [turn := calling(REFUND)]
    turn["choices"][0]["message"]["reasoning_content"] = THOUGHT
    turn["choices"][0]["message"]["tool_calls"][0]["id"] = "functions.refund:0"
    async with Chat(**model.agent(**tools(old))) as chat:
        await chat.say("refund")
        await change(chat, vendor.agent(**tools(old)))
        assert (await chat.tap("Yes"))[-1] == "answer 1"
    assert len(old.calls) == 1 and THOUGHT not in str(vendor.requests)


async def test_gemini_over_chat_is_told_that_a_call_has_no_signature(vendors, model, old):
    missing = 400, [{"error": {"message": "Function call is missing a thought_signature in functionCall parts."}}]
    vendors["gemini"].script, model.refuses = [ASKS], lambda request: "extra_content" not in str(request) and missing
    async with Chat(**vendors["gemini"].agent(**tools(old))) as chat:
        await chat.say("refund")
        await change(chat, model.agent(**tools(old)))
        assert (await chat.tap("Yes"))[-1] == "answer 2"


async def test_a_refused_signature_is_left_out_and_later_ones_are_not(vendor, old):
    vendor.script = [ASKS, vendor.bad_signature, Says(calls=[("cancel", {"order": "C3"})])]
    async with Chat(**vendor.agent(**tools(old, "write"))) as chat:
        assert (await chat.say("refund"))[-1] == "answer 4"
    assert [str(request).count(SIGNATURE) for request in vendor.requests] == [0, 1, 0, 1] and len(old.calls) == 3


async def test_a_refusal_that_leaving_it_out_does_not_mend_fails_the_message(vendor, old):
    vendor.script = [ASKS, *[vendor.bad_signature] * 5]
    async with Chat(**vendor.agent(**tools(old, "write"))) as chat:
        await chat.say("refund")
        assert ((await chat.messages())[0]["state"], len(vendor.requests)) == ("failed", 3)


@pytest.mark.parametrize("end", ["length", "filter", "broken", "error"])
async def test_no_call_of_a_turn_that_is_not_whole_is_made(vendor, old, end):
    vendor.script = [Says(calls=[REFUND], end=end)]
    async with Chat(**vendor.agent(**tools(old, "write"), extra_body={"stream": True})) as chat:
        assert (await chat.say("refund"), old.calls) == ([FAILED], [])


async def test_a_schema_is_not_made_stricter_and_loses_no_argument(vendor):
    properties = {
        "title": {"type": "string", "pattern": "^a"},
        "format": {"enum": ["a", "b"], "default": "a"},
        "const": {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "null"}]},
        "labels": {"type": "object", "properties": {}, "additionalProperties": {"type": "string"}},
        "anything": {},
        "free": {"type": "object", "properties": {}},
        "tree": {"$ref": "#/$defs/node"},
    }
    node = {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/node"}}}}
    schema = {"type": "object", "properties": properties, "required": ["title"], "$defs": {"node": node}}
    offer = {"type": "function", "function": {"name": "file", "description": "", "parameters": schema}}
    async with Chat(**vendor.agent()) as chat:
        await chat._gateway.agents[""].complete({"messages": [prompt.user("hi", [])], "tools": [offer]}, None)
    assert vendor.schemas(vendor.requests[0]) == {"file": schema}
