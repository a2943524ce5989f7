"""What a tool call costs through the `mcp` channel, beside the same server called directly over HTTP.

Run as a program, with a port, this is that server.
"""

import itertools
import sys
import time
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from statistics import median

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.server import MCPServer

from tests.support.waiting import free_port

from .subjects import ROUNDS, gateway, running, scratch

CALLS = 100  # of each kind in a round
TOOLS = {"lookup": "read", "ticket": "write"}
_numbers = itertools.count()  # equal writes would join each other


def serve(port):
    server = MCPServer("shop", log_level="CRITICAL")

    async def echo(text: str) -> str:
        return text

    for name in TOOLS:
        server.add_tool(echo, name)
    server.run("streamable-http", port=port)


@asynccontextmanager
async def connected(url):
    async with (
        httpx2.AsyncClient(headers={"Authorization": "Bearer bench"}) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        await client.list_tools()
        yield client


async def timed(client, tool, subjects):
    """The median call's time, and the CPU time of a call in the client and in each subject, in ms."""

    def cpu():
        return [time.process_time(), *(sum(subject.process.cpu_times()[:2]) for subject in subjects)]

    before, seconds = cpu(), []
    for text in map(str, itertools.islice(_numbers, CALLS)):
        began = time.monotonic()
        result = await client.call_tool(tool, {"text": text})
        seconds.append(time.monotonic() - began)
        assert result.structured_content == {"result": text}, result
    return 1000 * median(seconds), *(1000 * (end - start) / CALLS for start, end in zip(before, cpu(), strict=True))


async def tools():
    rounds = defaultdict(list)
    async with AsyncExitStack() as stack:
        enter, folder, port = stack.enter_async_context, Path(stack.enter_context(scratch())), free_port()
        server, url = await enter(running([__name__, str(port)], folder, port)), f"http://127.0.0.1:{port}/mcp"
        account = {"token": "bench", "servers": {"shop": {"url": url, "tools": TOOLS}}}
        ours = await enter(gateway(channels={"mcp": {"bench": account}}))
        urls = {"direct": url, "through us": f"http://127.0.0.1:{ours.port}/mcp/bench"}
        clients = {way: await enter(connected(url)) for way, url in urls.items()}
        for _, tool, way in itertools.product(range(1 + ROUNDS), TOOLS, clients):
            rounds[tool, way].append(await timed(clients[way], tool, [server, ours]))
    for (tool, way), (_warming, *results) in rounds.items():
        took, *cpu = map(median, zip(*results, strict=True))
        ratio = median(own[0] / direct[0] for own, direct in zip(results, rounds[tool, "direct"][1:], strict=True))
        spent = "CPU: client {:.1f}, server {:.1f}, gateway {:.1f} ms".format(*cpu)
        print(f"  {TOOLS[tool]:6}{way:12}{took:5.1f} ms   {ratio:.2f} x direct   {spent}", flush=True)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
