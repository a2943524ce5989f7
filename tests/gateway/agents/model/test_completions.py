"""What an endpoint answers, and what the sender then gets."""

import pytest

from gateway.testing import Chat
from tests.support.model import CUT, FAILED, NO_FILE, calling, chunk, said

PARTS = [{"type": "thinking", "thinking": [{"type": "text", "text": "SECRET"}]}, {"type": "text", "text": "Forty."}]
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
DONE = "data: [DONE]\n\n"


@pytest.mark.parametrize(
    ("answer", "reply", "reason"),
    [
        (said("SECRET\n</think>\n\nForty."), "Forty.", ""),
        (said(PARTS), "Forty.", ""),
        (said("Forty.", reasoning_content="SECRET", reasoning="SECRET"), "Forty.", ""),
        (said("<think>SECRET", "length"), FAILED, "cut short"),
        (said("SECRET, with no mark so far", "length"), FAILED, "cut short"),
        (said("<think>SECRET</think>For", "length"), f"For\n\n{CUT}", ""),
        (said([*PARTS, PICTURE]), f"Forty.\n\n{NO_FILE}", ""),
        ([chunk("For", images=[PICTURE]), chunk("ty.", "stop")], f"Forty.\n\n{NO_FILE}", ""),
        (said("For", "content_filter"), FAILED, "content filter"),
        (calling(("refund", {}), content="Checking."), FAILED, "called a tool"),
        (said(None, refusal="I cannot help with that."), "I cannot help with that.", ""),
        ({"error": {"code": 502, "message": "upstream is down"}}, FAILED, "502: upstream is down"),
        (
            (400, {"error": {"code": "invalid_parameter_error", "message": "no key-s3cret"}}),
            FAILED,
            "invalid_parameter_error: no …",
        ),
        ([": ping\r\n\r\n", 'data:{"choices":[]}\r\r', chunk("For\u2028"), chunk("ty.", "stop")], "For\u2028ty.", ""),
        ([chunk("For"), 'data: {"error":"the prompt is too long"}\n\n'], FAILED, "AgentError"),
        ([chunk("For"), DONE], "For", ""),
        ([chunk("Forty.", "stop", padding="a" * 50_000)], "Forty.", ""),
        ([chunk("For"), 'data: {"a":\r\ndata: 1}\r\n\r\n' * 9000, chunk("ty.", "stop")], "Forty.", ""),
        ([chunk("For"), f"data: {'a' * 2**20}\n" * 9], FAILED, "too large"),
        ([chunk(refusal="a" * 600_000)] * 2, FAILED, "more than 1,000,000"),
        ([chunk("For")], FAILED, "stream ended"),
        (said("Add <think_tank>B</think_tank>."), "Add <think_tank>B</think_tank>.", ""),
        (said('Checking. <tool_call>{"name": "a"}</tool_call>'), FAILED, "tool call as text"),
        (said('[TOOL_CALLS]refund{"a": 1}'), FAILED, "tool call as text"),
        (said("It writes `<tool_call>`."), "It writes `<tool_call>`.", ""),
        ((429, {"error": {"code": "insufficient_quota"}}), FAILED, "insufficient_quota"),
        ([chunk("For"), 'data: {"error":{"message":"out of memory"}}\n\n', DONE], FAILED, "out of memory"),
        ([chunk("For", "stop"), 'error: {"message":"slot lost"}\n\n', DONE], FAILED, "slot lost"),
    ],
)
async def test_what_an_endpoint_answers(model, answer, reply, reason):
    model.script = [answer]
    async with Chat(**model.agent(api_key="key-s3cret", retry_on=429)) as chat:
        assert await chat.say("hi") == [reply]
        assert reason in (await chat.messages())[0]["reason"]
    assert len(model.requests) == 1


async def test_the_first_answer_may_be_cut_short_if_the_model_is_known_not_to_reason(model):
    model.script = [said("For", "length")]
    async with Chat(type="openai", base_url=f"{model.origin}/v1", model="m", reasons=False) as chat:
        assert await chat.say("hi") == [f"For\n\n{CUT}"]
