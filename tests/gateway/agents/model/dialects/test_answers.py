"""What is sent to each API, and what the sender gets of its answer."""

import asyncio
import base64
import io
import json

import pytest
from PIL import Image

from gateway.testing import Chat
from tests.support.model import CUT, FAILED, NO_FILE
from tests.support.model_apis import THOUGHT, TOKENS, Says
from tests.support.waiting import at_noon, until


def picture(kind):
    Image.new("RGB", (2, 2)).save(file := io.BytesIO(), kind)
    return file.getvalue()


def holds(request, content):
    return f'{base64.b64encode(content).decode()}"' in json.dumps(request)


async def test_a_conversation_has_its_prompt_and_history_and_no_reasoning(vendor, either):
    async with Chat(**vendor.agent(system_prompt="Be brief.", extra_body=either)) as chat:
        assert [*await chat.say("first"), *await chat.say("second")] == ["answer 1", "answer 2"]
    sent = json.dumps(vendor.requests[1])
    assert sent.index('"first"') < sent.index('"answer 1"') < sent.index('"second"')
    assert "Be brief." in sent and THOUGHT not in sent


async def test_tokens_include_those_that_were_cached_and_the_reasoning(vendor, either):
    async with Chat(**vendor.agent()) as chat:
        body = {"messages": [{"role": "user", "content": "hi"}], **either}
        completion = await chat._gateway.agents[""].complete(body, None)
    assert (completion.tokens, completion.model) == (TOKENS, f"{vendor.model}-2030")


async def test_a_budget_counts_them(vendor):
    async with at_noon(Chat(**vendor.agent(budget={"person": sum(TOKENS)}))) as chat:
        assert await chat.say("one") == ["answer 1"] and "usage limit" in (await chat.say("two"))[0]


@pytest.mark.exhaustive(after=1)
async def test_a_preview_shows_the_text_so_far_and_no_reasoning(vendor, serve, fakes):
    server, fake = await serve(agent=vendor.agent(reasons=False), account={"preview": True}), fakes.feishu
    vendor.script = [Says("Forty.", pause=(go := asyncio.Event()))]
    await server.deliver(fake.message("one"))
    await until(lambda: fake.frames)
    go.set()
    await server.quiet()
    assert (fake.frames[0], fake.shown) == ("For", ["Forty."]) and THOUGHT not in str(fake.frames)


@pytest.mark.exhaustive(after=1)
async def test_a_picture_is_shown_to_the_model_unless_its_kind_is_refused(vendor, serve, fakes):
    server, fake = await serve(agent=vendor.agent(vision=True)), fakes.dingtalk
    fake.files |= {"png": picture("PNG"), "tiff": picture("TIFF")}
    vendor.refuses = lambda request: "image/tiff" in str(request) and (400, vendor.error("Unsupported image"))
    for count, code in enumerate(("png", "tiff"), 1):
        await server.deliver(fake.message("", msgtype="picture", content={"downloadCode": code}))
        assert (await fake.sees(count))[-1].startswith("answer")
    assert holds(vendor.requests[0], fake.files["png"]) and "cannot be shown" in str(vendor.requests[-1])


@pytest.mark.parametrize(
    ("says", "shown", "reason"),
    [
        (Says("Half", end="length"), f"Half\n\n{CUT}", ""),
        (Says(end="length"), FAILED, "cut short"),
        (Says("Bad", end="filter"), FAILED, "content filter"),
        (Says(), FAILED, "no text"),
        (Says(calls=[("refund", {})]), FAILED, "this agent runs none"),
    ],
    ids=["cut", "cut while thinking", "filter", "only thoughts", "a call without tools"],
)
async def test_an_answer_that_is_not_whole_ends_as_on_chat(vendor, either, says, shown, reason):
    vendor.script = [says]
    async with Chat(**vendor.agent(extra_body=either)) as chat:
        assert await chat.say("hi") == [shown]
        assert reason in ((await chat.messages())[0]["reason"] or "") and len(vendor.requests) == 1


async def test_the_sender_is_told_of_a_picture_that_the_model_has_made(vendors, either):
    vendors["gemini"].script = [Says("A cat.", picture=picture("PNG"))]
    async with Chat(**vendors["gemini"].agent(extra_body=either)) as chat:
        assert await chat.say("draw") == [f"A cat.\n\n{NO_FILE}"]


@pytest.mark.parametrize(("end", "reason"), [("broken", "ended before its answer"), ("error", "reported an error")])
async def test_a_stream_that_breaks_off_fails_and_is_not_repeated(vendor, end, reason):
    vendor.script = [Says("Half", end=end)]
    async with Chat(**vendor.agent(extra_body={"stream": True}, retry_on=[500, 503, 529])) as chat:
        assert await chat.say("hi") == [FAILED]
        assert reason in (await chat.messages())[0]["reason"] and len(vendor.requests) == 1


async def test_the_words_of_a_refusal_are_the_reply(vendors, either):
    vendors["responses"].script = [Says("I cannot help with that.", end="refusal")]
    async with Chat(**vendors["responses"].agent(extra_body=either)) as chat:
        assert await chat.say("hi") == ["I cannot help with that."]


async def test_gemini_is_not_asked_to_continue(vendors, either):
    (vendor := vendors["gemini"]).script = [Says("Half", end="continuation")]
    async with Chat(**vendor.agent(extra_body=either)) as chat:
        assert (await chat.say("hi"), len(vendor.requests)) == ([f"Half\n\n{CUT}"], 1)


async def test_the_texts_around_a_vendors_own_tool_are_paragraphs(vendors):
    code = {"executableCode": {"language": "PYTHON", "code": "1"}}
    parts = [{"text": "Let me see."}, code, {"text": "It is "}, {"text": "one."}]
    vendor = vendors["gemini"]
    vendor.script = [(200, vendor.answer(parts, "stop"))]
    async with Chat(**vendor.agent()) as chat:
        assert await chat.say("hi") == ["Let me see.\n\nIt is one."]


async def test_a_prompt_that_gemini_blocks_fails_as_filtered(vendors):
    (vendor := vendors["gemini"]).script = [(200, {"promptFeedback": {"blockReason": "SAFETY"}})]
    async with Chat(**vendor.agent()) as chat:
        assert await chat.say("hi") == [FAILED] and "content filter" in (await chat.messages())[0]["reason"]
