"""What models answer."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.agents.thoughts import Thinker, without_thoughts
from gateway.testing import Chat
from tests.support.model import calling, chunk, said
from tests.support.waiting import until

FAILED, CUT = "Sorry, something went wrong while handling your message.", "(This answer was cut short.)"
FORMS = [
    "<think>SECRET</think>\n\nForty.",
    "<Thinking>SECRET ``` </Thinking>Forty.",
    "<seed:think>SECRET</seed:think>Forty.",
    "◁think▷SECRET◁/think▷Forty.",
    "[THINK]SECRET[/THINK]Forty.",
    "<think>SECRET</think><answer>Forty.</answer>",
    "<think>SECRET</think>\n<think>SECRET</think>Forty.",
    "<|channel|>analysis<|message|>SECRET<|end|><|start|>assistant<|channel|>final<|message|>Forty.<|return|>",
    "analysisSECRET.assistantfinalForty.",
    "<|begin_of_thought|>SECRET<|end_of_thought|><|begin_of_solution|>Forty.<|end_of_solution|>",
    "<|START_THINKING|>SECRET<|END_THINKING|><|START_RESPONSE|>Forty.<|END_RESPONSE|>",
    "Here is my thought process: SECRET\nHere is my response: Forty.",
    "<think>Not `</think>`. SECRET.</think>Forty.",
    "<longcat_think>SECRET</longcat_think>Forty.",
    "<reasoning>SECRET</reasoning>\nForty.",
    '<details type="reasoning">SECRET</details>Forty.',
    "<thinking>SECRET</thinking><reflection>SECRET</reflection><output>Forty.</output>",
    "<think>It wants\n</reasoning>\nSECRET</think>Forty.",
]
BARE = ["SECRET\n</think>\n\nForty.", "SECRET the ` key.</think>Forty.", "SECRET\n```py\nSECRET\n</think>\nForty.\n```"]
BARE += [
    "SECRET\n</thought>\n\nForty.",
    "SECRET briefly </think> Forty.",
    "SECRET.</reasoning>\nForty.",
    "SECRET is the floor. </think> Forty.",
    "SECRET\n</thought>Forty.",
]


@pytest.mark.parametrize("text", [*FORMS, *BARE, "Forty. <think>SECRET"])
def test_only_the_answer_is_left(text):
    assert without_thoughts(text).removesuffix("\n```") == "Forty."


@pytest.mark.parametrize(
    "text",
    [
        "It ends with `</think>`.",
        "Use the <think> tag.",
        "```xml\n<think>a</think>\n```",
        "Here is my response: no",
        "analysisId is the key.",
        "Wrap it in <reasoning> and </reasoning>.",
        "```py\nx.split('</think>')\n```",
        "`<think>a</think>`",
        "~~~\n<think>a</think>\n~~~",
        "Two books:\n\n[Think](https://example.com/think) and another.",
        "The model emits </think> when it has finished.",
        "Close it with </thought>.",
        "1. Open with <thinking>\n2. Write the plan",
        "It lacks its closing tag: </reasoning>\nAdd it.",
        "缺少结束标签 </reasoning>，补上即可。",
        "Write `</reasoning></root>` at the end.",
        "```xml\n  b</reasoning>\n```",
    ],
)
def test_an_answer_about_such_marks_is_left_alone(text):
    assert without_thoughts(text) == text


@given(st.sampled_from(FORMS), st.integers(0, 120))
def test_no_beginning_of_a_text_shows_its_thoughts(text, length):
    thinker = Thinker()
    thinker.whole("Hello.")
    assert "Forty.".startswith(thinker.so_far(text[:length]).partition("<")[0])


PARTS = [{"type": "thinking", "thinking": [{"type": "text", "text": "SECRET"}]}, {"type": "text", "text": "Forty."}]
DONE = "data: [DONE]\n\n"


@pytest.mark.parametrize(
    ("answer", "reply", "reason"),
    [
        (said(BARE[0]), "Forty.", ""),
        (said(PARTS), "Forty.", ""),
        (said("Forty.", reasoning_content="SECRET", reasoning="SECRET"), "Forty.", ""),
        (said("<think>SECRET", "length"), FAILED, "cut short"),
        (said("SECRET, with no mark so far", "length"), FAILED, "cut short"),
        (said("<think>SECRET</think>For", "length"), f"For\n\n{CUT}", ""),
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
        ([chunk("For"), DONE], FAILED, "stream ended"),
        ([chunk("For"), 'data: {"error":{"message":"out of memory"}}\n\n', DONE], FAILED, "out of memory"),
        ([chunk("For", "stop"), 'error: {"message":"slot lost"}\n\n', DONE], FAILED, "slot lost"),
    ],
)
async def test_what_an_endpoint_answers(model, answer, reply, reason):
    model.script = [answer]
    async with Chat(**model.agent(api_key="key-s3cret")) as chat:
        assert await chat.say("hi") == [reply]
        assert reason in (await chat.messages())[0]["reason"]
    assert len(model.requests) == 1


async def test_a_history_that_is_too_long_is_shortened_until_it_fits(model):
    model.most_characters = 250
    async with Chat(**model.agent()) as chat:
        replies = [await chat.say(f"{number}" * 60) for number in range(8)]
    assert all(reply.startswith("answer") for (reply,) in replies)
    assert model.prompts[-1][-3][0] == "6"


async def test_a_rate_limit_is_no_length_refusal_unless_one_request_is_over_it(model):
    too_fast = (429, {"error": {"message": "Too many tokens, please wait before trying again."}})
    too_large = (429, {"error": {"code": "rate_limit_exceeded", "message": "Request too large on tokens per min"}})
    model.script = [said("a"), too_fast, too_large]
    async with Chat(**model.agent(retry_on=429)) as chat:
        assert (await chat.say("1"), await chat.say("2"), await chat.wait(1)) == (["a"], [], ["answer 4"])
    assert [len(prompt) for prompt in model.prompts] == [1, 3, 3, 1]


async def test_one_very_long_turn_does_not_empty_the_history(model):
    async with Chat(**model.agent()) as chat:
        for text in ("first", "x" * 40_000, "third"):
            await chat.say(text)
    assert [text[:8] for text in model.prompts[-1]] == ["first", "answer 1", "x" * 8, "answer 2", "third"]


async def test_retry_after_is_obeyed_and_azures_query_stays_last(model):
    model.script = [(429, {}, {"Retry-After": "20"})]
    async with Chat(**model.agent(retry_on=429, base_url=f"{model.origin}/v1/?api-version=2026-01")) as chat:
        assert (await chat.say("hi"), await chat.wait(19), await chat.wait(1)) == ([], [], ["answer 2"])
    assert model.queries == ["api-version=2026-01"] * 2


@pytest.mark.parametrize("kind", ["openai", "langgraph"])
@pytest.mark.parametrize(("first", "previews"), [("Hello.", True), (BARE[0], False)])
async def test_previews_start_once_an_endpoint_is_known_to_mark_its_thoughts(
    configure, fakes, model, kind, first, previews
):
    agent = model.agent() if kind == "openai" else {"type": kind, "graph": "tests.support.langchain_agents:plain"}
    server, fake, go = configure(agent=agent, account={"preview": True}), fakes.feishu, asyncio.Event()
    server.env["MODEL_URL"] = model.origin
    await server.start()
    model.script = [
        said(first),
        [chunk("<thi"), chunk("nk>SECRET</think>For"), go, chunk("ty.", "stop")],
        [chunk("Half")],
    ]
    await server.deliver(fake.message("one"))
    await fake.sees(1)
    assert fake.cards == {}
    await server.deliver(fake.message("two"))
    await until(lambda: fake.frames if previews else len(model.requests) == 2)
    go.set()
    await server.deliver(fake.message("three"))
    await server.quiet()
    assert (fake.shown[1:], fake.frames[:1]) == (["Forty.", FAILED], ["For"] * previews)


async def test_a_node_whose_text_a_guardrail_has_changed_is_not_previewed_again(configure, fakes, model):
    agent = {"type": "langgraph", "graph": "tests.support.langchain_agents:guarded"}
    server, fake = configure(agent=agent, account={"preview": True}), fakes.feishu
    server.env["MODEL_URL"] = model.origin
    await server.start()
    model.script = [said("SECRET"), said("Hello."), said("SECRET")]
    for text in "123":
        await server.deliver(fake.message(text))
    await server.quiet()
    assert (fake.shown, fake.cards) == (["No.", "Hello.", "No."], {})


async def test_the_first_answer_may_be_cut_short_if_the_model_is_known_not_to_reason(model):
    model.script = [said("For", "length")]
    async with Chat(type="openai", base_url=f"{model.origin}/v1", model="m", reasons=False) as chat:
        assert await chat.say("hi") == [f"For\n\n{CUT}"]
