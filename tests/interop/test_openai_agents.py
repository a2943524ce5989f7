"""An unchanged agent on the OpenAI Agents SDK times out, retries, and sees the gateway killed.

The model is a script, and the MCP server counts the effects. The SDK's timeout and the account's `wait` are defaults.
"""

import asyncio
from pathlib import Path

import pytest

from tests.support.mcp_client import TOKEN, with_account
from tests.support.model import calling, said
from tests.support.waiting import until

from .programs import installed, started

REFUND = "refund", {"order": "A1"}
SLOW_TICKET = "ticket", {"text": "hang"}  # the shop opens it, and then does not answer
TOOLS = {"ticket": "write", "refund": {"mode": "approve", "to": "feishu/main:user:ou_boss"}}  # no key helps here
TIMED_OUT = "An error occurred while running the tool."  # all that the SDK tells its model

either_retries = pytest.mark.parametrize("retries", [0, 5], ids=["the model retries", "the SDK retries"])


def results(request):
    return [str(message["content"]) for message in request["messages"] if message["role"] == "tool"]


def insisting(call, tries=5):
    """A model that repeats a call for as long as it fails, and then says the last result."""

    def answer(request):
        seen = results(request)
        if seen and (seen[-1] != TIMED_OUT or len(seen) == tries):
            return said(seen[-1])
        step = calling(call)
        step["choices"][0]["message"]["tool_calls"][0]["id"] = f"call{len(seen)}"  # the SDK skips an id that it knows
        return step

    return answer


@pytest.fixture
def agent(model):
    def agent(url, retries=0):
        script = Path(__file__).with_name("openai_agent.py")
        return started(installed("python"), script, f"{model.origin}/v1", url, TOKEN, str(retries))

    return agent


@pytest.fixture
async def server(configure, shop):
    return await with_account(configure(feishu={"buttons": True}), shop.settings(**TOOLS)).start()


async def last_words(process):
    output, _ = await asyncio.wait_for(process.communicate(), 60)
    return output.decode().strip()


@pytest.fixture
def through_a_kill(agent, server, retries):
    """Kill the gateway once the agent's retry has joined its first call, and return what the agent says in the end."""

    async def has_joined():
        return any(message["duplicates"] for message in await server.messages())

    async def through_a_kill(afterwards):
        async with agent(url := f"{server.url}/mcp/coder", retries) as process:
            await until(has_joined, 60)
            await server.crash()
            await afterwards()
            if words := await last_words(process):
                return words
        # A broken connection can end the SDK's session, and with it the run. Its owner then starts it from the top.
        async with agent(url, retries) as process:
            return await last_words(process)

    return through_a_kill


async def test_the_sdk_waits_five_seconds_as_the_guide_says():
    code = "from agents.mcp import MCPServerStreamableHttp as S; print(S({'url': ''}).client_session_timeout_seconds)"
    async with started(installed("python"), "-c", code) as process:
        assert await last_words(process) == "5"


async def test_without_the_gateway_a_retry_doubles_the_effect(agent, model, shop):
    model.refuses = insisting(SLOW_TICKET, tries=2)
    async with agent(shop.settings()["url"]) as process:
        assert await last_words(process) == TIMED_OUT
    assert shop.names == ["ticket", "ticket"]


@either_retries
async def test_an_approved_write_is_asked_for_once_and_made_once(through_a_kill, model, shop, server, fakes):
    async def approve():
        (question,) = await fakes.feishu.sees(1)
        assert shop.calls == []
        await server.deliver(fakes.feishu.tap(question, "Yes", sender="boss"))

    model.refuses = insisting(REFUND)
    assert "receipt 77" in await through_a_kill(approve)
    await server.quiet()
    assert shop.names == ["refund"]
    _question, outcome = fakes.feishu.shown
    assert outcome.startswith("This has been done:")


@either_retries
async def test_a_write_that_the_kill_cuts_off_is_not_sent_again(through_a_kill, model, shop, server):
    model.refuses = insisting(SLOW_TICKET)
    assert "It is unknown whether this was done" in await through_a_kill(server.quiet)
    assert shop.names == ["ticket"]
    assert [action["state"] for action in await server.actions()] == ["unknown"]
