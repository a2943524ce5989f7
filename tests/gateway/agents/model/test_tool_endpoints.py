"""Endpoints that are particular about what they get back."""

import io
import json

import pytest
from PIL import Image

from gateway.testing import Chat
from tests.support.model import FAILED, calling, chunk, said

LOOK = ("refund", {"order": "A1"})
DONE = "data: [DONE]\n\n"


def bot(model, old, **more):
    return Chat(**model.agent(mcp={"shop": {"url": old.url, "tools": {"refund": "write", "cancel": "read"}}}, **more))


def thinking(**thoughts):
    turn = calling(LOOK)
    turn["choices"][0]["message"] |= thoughts
    return turn


def own_messages(request):
    return [message for message in request["messages"] if message["role"] == "assistant"]


def refusal(status, text):
    return status, {"error": {"message": text}}


def deepseek(request):
    if request.get("tools") and not all("reasoning_content" in message for message in own_messages(request)):
        return refusal(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
    return None


def llama_cpp(request):
    for call in (call for message in own_messages(request) for call in message.get("tool_calls", ())):
        try:
            assert isinstance(json.loads(call["function"]["arguments"], parse_constant=int), dict)
        except (ValueError, AssertionError):
            return refusal(500, "Failed to parse tool call arguments as JSON")
    return None


@pytest.mark.parametrize("thought", ["", "Let me see."])
async def test_thoughts_go_back_on_every_turn_to_an_endpoint_that_needs_them_also_after_a_restart(model, old, thought):
    model.script, model.refuses = (
        [thinking(reasoning_content=thought), said("One."), said("Two."), said("Three.")],
        deepseek,
    )
    async with bot(model, old) as chat:
        assert [*await chat.say("go"), *await chat.say("and?")] == ["One.", "Two."]
        assert len(model.requests) == 3 and own_messages(model.requests[1])[0]["reasoning_content"] == thought
        await chat.restart()
        assert await chat.say("and now?") == ["Three."]
    assert "receipt 77" in model.prompts[-1] and len(old.calls) == 1


async def test_an_endpoint_that_refuses_its_own_thoughts_gets_none(model, old):
    model.script = [thinking(reasoning="Hm."), said("One."), thinking(reasoning="Hm."), said("Two.")]
    model.refuses = lambda request: "reasoning" in str(request) and refusal(400, "property 'reasoning' is unsupported")
    async with bot(model, old) as chat:
        assert await chat.say("go") == ["One."]
        before = len(model.requests)
        assert await chat.say("again") == ["Two."] and len(model.requests) == before + 2


async def test_streamed_thoughts_go_back_whole(model, old):
    text, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "index": 0, "data": "AQ=="}
    model.script = [
        [
            chunk(reasoning="Let ", reasoning_details=[text | {"text": "Let "}]),
            chunk(reasoning="me.", reasoning_details=[text | {"text": "me.", "signature": "s"}]),
            chunk(reasoning_details=[sealed], tool_calls=calling(LOOK)["choices"][0]["message"]["tool_calls"]),
            DONE,
        ]
    ]
    async with bot(model, old) as chat:
        assert await chat.say("go") == ["answer 2"]
    (sent,) = own_messages(model.requests[1])
    assert (sent["reasoning"], sent["reasoning_details"]) == (
        "Let me.",
        [text | {"text": "Let me.", "signature": "s"}, sealed],
    )


@pytest.mark.parametrize("arguments", ['{"order": "A1"', "", "[]", '{"order": NaN}', "{}{}"])
async def test_arguments_that_are_no_object_go_back_as_an_empty_one(model, old, arguments):
    old.pages[None]["tools"][0]["inputSchema"] = {"properties": {"order": {}}, "required": ["order"]}
    model.script, model.refuses = [calling(("refund", arguments))], llama_cpp
    async with bot(model, old) as chat:
        assert [*await chat.say("go"), *await chat.say("and?")] == ["answer 2", "answer 3"]
    assert model.prompts[1][-1].startswith("Not called") and old.calls == []


def piece(name=None, arguments="", **more):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **more}])


A, B = '{"order": "A"}', '{"order": "B"}'


@pytest.mark.parametrize(
    ("pieces", "orders"),
    [
        ([piece("refund", A), piece("refund", B)], "AB"),
        ([piece("refund", A), piece("cancel", B)], "AB"),
        ([piece("refund"), piece(None, A[:4]), piece(None, A[4:]), piece("refund"), piece(None, B)], "AB"),
        ([piece("refund", A, index=0, id="0"), piece("refund", B, index=0, id="0")], "AB"),
        ([piece("refund", A[:4]), piece("refund", A[4:]), piece("refund")], "A"),
        ([piece("refund", "{}", id="a"), piece(None, A)], "A"),
        ([piece("refund", '{"order": "}'), piece("refund", '{"}')], ["}{"]),
    ],
)
async def test_streamed_calls_are_told_apart_without_an_index_or_an_id(model, old, pieces, orders):
    model.script = [[*pieces, DONE], [piece("no such tool!", A), DONE]]
    async with bot(model, old) as chat:
        assert await chat.say("go") == ["answer 3"]
    assert [call["order"] for call in old.calls] == [*orders]
    sent = [call for message in own_messages(model.requests[-1]) for call in message["tool_calls"]]
    assert (
        len({call["id"] for call in sent} - {""}) == len(orders) + 1 and sent[-1]["function"]["name"] == "no_such_tool_"
    )


@pytest.mark.parametrize(
    ("answer", "is_retried"),
    [
        (refusal(500, "tools param requires --jinja flag"), False),
        ((503, {"error": {"code": "model_not_found"}}), False),
        (refusal(501, "no"), False),
        ((429, [{"error": {"message": "Quota exceeded for requests, limit: 0"}}]), False),
        ((429, [{"error": {"message": "Quota exceeded for requests, limit: 10"}}]), True),
        ((400, {"error": {"code": "tool_use_failed"}}), True),
        (refusal(500, "out of memory"), True),
        (refusal(503, "Loading model"), True),
    ],
)
async def test_a_refusal_that_will_not_pass_is_no_outage(model, old, answer, is_retried):
    model.script = [answer]
    async with bot(model, old) as chat:
        assert [*await chat.say("go"), *await chat.wait("1m")] == (["answer 2"] if is_retried else [FAILED])


@pytest.mark.parametrize(("refused", "kept"), [("image/gif", 1), ("image_url", 0)])
async def test_a_message_is_answered_without_the_pictures_that_the_endpoint_refuses(model, serve, fakes, refused, kept):
    server, fake = await serve(agent=model.agent(vision=True)), fakes.dingtalk
    for kind in ("gif", "png"):
        Image.new("RGB", (1, 1)).save(file := io.BytesIO(), kind)
        fake.files[kind] = file.getvalue()
    model.script, model.refuses = (
        [said("Hm.")],
        lambda request: refused in str(request) and refusal(400, "invalid image input"),
    )
    parts = [{"type": "picture", "downloadCode": kind} for kind in ("gif", "png")]
    await server.deliver(fake.message("", msgtype="richText", content={"richText": parts}))
    assert await fake.sees(1) == ["Hm."]
    assert (str(model.prompts[-1]).count("image/png"), str(model.prompts[-1]).count("cannot be shown")) == (
        kept,
        2 - kept,
    )


async def test_a_message_is_answered_without_a_picture_that_cannot_be_fetched(model, serve, fakes):
    server, fake = await serve(agent=model.agent(vision=True)), fakes.dingtalk
    await server.deliver(fake.message("", msgtype="picture", content={"downloadCode": "gone"}))
    assert await fake.sees(1) == ["answer 1"] and "cannot be shown" in model.prompts[0][0]


def needs_no_effort(request):
    return "tools" in request and request.get("reasoning_effort") != "none" and refusal(400, "Use /v1/responses.")


CHECK = calling(("check_connection", {"note": "test"}), LOOK)


@pytest.mark.parametrize(
    ("script", "refuses", "code", "state"),
    [
        ([CHECK], deepseek, 0, "ok"),
        ([], deepseek, 0, "ok, but it was asked to call a tool"),
        ([], lambda _: refusal(401, "No."), 1, "HTTP 401 (No.); check api_key"),
        ([], lambda _: refusal(404, "No."), 1, "check base_url and model"),
        ([], needs_no_effort, 1, "set extra_body: {reasoning_effort: none}"),
        (
            [],
            lambda request: "tools" in request and refusal(500, "needs --jinja"),
            1,
            "--jinja); it answers, but not with",
        ),
        ([], lambda request: "cancel" in str(request) and refusal(400, "No."), 1, "it refuses the schema of cancel"),
        ([CHECK], lambda request: "tool_call" in str(request) and refusal(400, "No."), 1, "refuses a tool's result"),
        ([said("<tool_call>{}</tool_call>")], deepseek, 1, "check the server's tool-call parser"),
    ],
)
async def test_a_live_check_calls_no_tool_and_says_what_to_change(model, old, configure, script, refuses, code, state):
    model.script, model.refuses = [*script], refuses
    agent = model.agent(mcp={"shop": {"url": old.url, "tools": {"refund": "write", "cancel": "read"}}})
    result = await configure(agent=agent).cli("check", "--live")
    (line,) = [line for line in result.out.splitlines() if line.startswith("m ")]
    assert (result.code, old.calls) == (code, []) and state in line
