"""Which of a model's unfinished text is shown."""

import asyncio

import pytest

from tests.support.model import FAILED, chunk, said
from tests.support.waiting import until


async def previewing(configure, model, kind):
    agent = model.agent() if kind == "openai" else {"type": kind, "graph": "tests.support.langchain_agents:plain"}
    server = configure(agent=agent, account={"preview": True})
    server.env["MODEL_URL"] = model.origin
    return await server.start()


@pytest.mark.parametrize("kind", ["openai", "langgraph"])
@pytest.mark.parametrize(("first", "previews"), [("Hello.", True), ("SECRET\n</think>\n\nForty.", False)])
async def test_previews_start_once_an_endpoint_is_known_to_mark_its_thoughts(
    configure, fakes, model, kind, first, previews
):
    server, fake, go = await previewing(configure, model, kind), fakes.feishu, asyncio.Event()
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


@pytest.mark.parametrize("kind", ["openai", "langgraph"])
async def test_the_text_before_a_pause_is_shown_even_after_thoughts_that_are_slow_to_read(
    configure, fakes, model, kind
):
    server, fake, go = await previewing(configure, model, kind), fakes.feishu, asyncio.Event()
    thoughts = f"<think>{'`x` ' * 1000}</think>"
    model.script = [said("Hello."), [chunk(thoughts), chunk("Fo"), chunk("r"), go, chunk("ty.", "stop")]]
    for text in "12":
        await server.deliver(fake.message(text))
    await until(lambda: fake.frames[-1:] == ["For"])
    go.set()
    await server.quiet()
    assert fake.shown == ["Hello.", "Forty."]
