"""The clients of both official SDKs call the `mcp` channel, in both eras. The server behind it counts the calls."""

import json
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client

from tests.support.mcp_client import TOKEN, Answer, with_account

from .programs import node_script, started

OLDER, NEWER = "2025-11-25", "2026-07-28"
TOOLS = {
    "lookup": {"mode": "read", "set": {"customer": "c1"}},
    "ticket": "write",
    "refund": {"mode": "approve", "to": "feishu/main:user:ou_boss"},
}


@asynccontextmanager
async def python(url, era):
    """Gives the protocol's version, and a function that asks and returns the result or the error's code."""

    async def ask(method, params):
        try:
            result = await (client.list_tools() if method == "listTools" else client.call_tool(**params))
        except MCPError as error:
            return {"code": error.code}
        return result.model_dump(by_alias=True, exclude_none=True)

    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=30) as http,
        Client(streamable_http_client(url, http_client=http), mode=era) as client,
    ):
        yield client.protocol_version, ask


@asynccontextmanager
async def typescript(url, era):
    async def ask(method, params):
        process.stdin.write(f"{json.dumps([method, params])}\n".encode())
        return json.loads(await process.stdout.readline())

    async with started(*node_script("client.mjs"), url, TOKEN, era) as process:
        yield json.loads(await process.stdout.readline()), ask


@pytest.mark.parametrize(
    ("connect", "era", "version"),
    [
        (python, "legacy", OLDER),
        (python, "auto", NEWER),
        (typescript, "v1", OLDER),
        (typescript, "legacy", OLDER),
        (typescript, "auto", NEWER),
    ],
)
async def test_a_clients_repeats_join_its_first_call_across_a_crash(configure, shop, fakes, connect, era, version):
    async def call(name, **arguments):
        return Answer(await ask("callTool", {"name": name, "arguments": arguments}))

    async def settled(name, **arguments):
        while (answer := await call(name, **arguments)).state in ("queued", "running"):
            pass
        return answer

    server = await with_account(configure(feishu={"buttons": True}), shop.settings(**TOOLS), wait=1).start()
    async with connect(f"{server.url}/mcp/coder", era) as (agreed, ask):
        assert agreed == version
        listed = {tool["name"]: tool for tool in (await ask("listTools", {}))["tools"]}
        assert [*listed] == [*TOOLS, "withdraw_request"]
        assert [*listed["lookup"]["inputSchema"]["properties"]] == ["order"]
        assert (await call("lookup", order="A1"))["structuredContent"] == {"result": "A1 is shipped"}
        assert await call("delete_everything") == {"code": types.INVALID_PARAMS}
        assert (await call("ticket", wrong="x"))["isError"]

        ticket, refund = await settled("ticket", text="x"), await settled("refund", order="A1")
        assert (ticket.state, refund.state, refund["isError"]) == ("done", "waiting", False)
        (question,) = await fakes.feishu.sees(1)
        await server.quiet()
        await server.crash()
        await server.deliver(fakes.feishu.tap(question, "Yes", sender="boss"))
        await server.quiet()

        repeats = [await settled("ticket", text="x"), await settled("refund", order="A1")]
        assert [one.call for one in repeats] == [
            one.call | {"state": "done", "repeat": True} for one in (ticket, refund)
        ]
        assert [one["structuredContent"]["result"] for one in repeats] == ["ticket opened", "receipt 77"]
    assert shop.names == ["lookup", "ticket", "refund"]
