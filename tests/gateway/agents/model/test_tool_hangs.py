"""An MCP server that answers pings, and hangs on something else."""

import asyncio

import pytest
from aiohttp import web

from gateway.agents.model.tools import transport
from gateway.testing import Chat
from tests.support import child
from tests.support.model import calling
from tests.support.waiting import until


@pytest.fixture
def hanging(old, listen):
    async def hanging(on):
        async def handle(request):
            if on in request.method + await request.text():
                old.held.append(on)
                await old.gate.wait()
            return await old.handle(request)

        old.held, old.gate = [], asyncio.Event()
        return await listen([web.route("*", "/mcp", handle)]) + "/mcp"

    return hanging


@pytest.mark.parametrize("mode", ["read", "write"])
async def test_calls_that_hang_leave_workers_for_other_messages(hanging, old, model, configure, fakes, mode):
    mcp = {"shop": {"url": await hanging("tools/call"), "tools": {"refund": mode}}}
    server = configure(agent=model.agent(mcp=mcp, concurrency=4))
    await server.start((child.patch, "gateway.agents.model.tools.seats", "PATIENCE", 0.01))
    asks = calling(("refund", {"order": "A1"}))
    model.refuses = lambda request: request["messages"][-1]["content"] == "refund" and asks
    for number in range(5):
        await server.deliver(fakes.feishu.message("refund", sender=f"s{number}", chat=f"c{number}"))
    await until(lambda: len(old.held) == 3 and len(model.requests) == 5)
    await server.deliver(fakes.feishu.message("hello"))
    assert (await fakes.feishu.sees(1), len(old.held)) == (["answer 6"], 3)
    old.gate.set()
    await server.reaches(*["done"] * 6)
    assert len(old.calls) == 5


async def test_the_gateway_stops_although_its_session_cannot_be_ended(hanging, old, model, monkeypatch):
    monkeypatch.setattr(transport, "CLOSE_TIMEOUT", 0.1)
    async with Chat(**model.agent(mcp={"shop": {"url": await hanging("DELETE"), "tools": {"refund": "read"}}})) as chat:
        await chat.say("hello")
    assert old.held == ["DELETE"]
