"""What an answer costs with each type of agent, when its model, service and tools answer at once.

One person writes at a time. The large size has conversations and answers that are ten times as long.
"""

import asyncio
import itertools
import json
import time
from contextlib import asynccontextmanager
from functools import cache
from statistics import median

from aiohttp import web

from tests.support.model import calling, chunk, said
from tests.support.model_apis import VENDORS, Says
from tests.support.old_mcp import OldServer

from . import load
from .answers import platform
from .subjects import gateway

SIZES = {"usual": (4, 300), "large": (40, 3000)}  # a conversation's turns, and an answer's characters
SECONDS = 0.5  # for each figure, at least
PIECE = 10  # characters in an event of a stream
WORDS = "Your order left our warehouse on Monday, and **should arrive** by Friday. "
CALL = ("refund", {"order": "A1"})
USAGE = {"usage": {"prompt_tokens": 100, "completion_tokens": 30}}
_sessions = itertools.count()


def answer_to(text):
    """A message begins with the length of its answer."""
    return (WORDS * 100)[: int(text.split()[0]) - 1] + "."


async def handle(message, run):
    return answer_to(message.text)


def graph():
    from langgraph.graph import START, MessagesState, StateGraph

    async def answer(state):
        return {"messages": [("assistant", answer_to(state["messages"][-1].text))]}

    return StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")


class InPieces(Says):
    @property
    def halves(self):
        return [self.text[at : at + PIECE] for at in range(0, len(self.text), PIECE)]


@cache
def response(api, text, is_stream):
    """A model's turn, which is a call if it has no text."""
    says = InPieces(text, [] if text else [CALL])
    if api == "chat":
        events = [*map(chunk, says.halves), chunk(finish="stop"), f"data: {json.dumps(USAGE)}\n\n"]
        return "".join(events) if is_stream else json.dumps((said(text) if text else calling(CALL)) | USAGE)
    vendor = VENDORS[api]()
    vendor.requests.append({"include": ["reasoning.encrypted_content"]})
    if not is_stream:
        return json.dumps(vendor.whole(says))
    return "".join(f"event: {one.get('type', '')}\ndata: {json.dumps(one)}\n\n" for one in vendor.events(says))


class Mocks:
    """Every API of a model, an HTTP agent's service, and an MCP server."""

    def __init__(self):
        self.answer, self.has_called, self.shop = "", False, OldServer()

    async def model(self, request):
        body = await request.json()
        self.has_called = "tools" in body and not self.has_called
        is_stream = bool(body.get("stream")) or "streamGenerate" in request.path
        text = response(request.match_info["api"], "" if self.has_called else self.answer, is_stream)
        return web.Response(text=text, content_type="text/event-stream" if is_stream else "application/json")

    async def service(self, request):
        await request.read()
        return web.json_response({"reply": self.answer})

    async def tool(self, request):
        answer = await self.shop.handle(request)
        answer.headers.pop("Mcp-Session-Id", None)  # nothing here could end a session while the gateway stops
        return answer

    @asynccontextmanager
    async def serving(self):
        app = web.Application()
        app.add_routes([web.post("/service", self.service), web.route("*", "/mcp", self.tool)])
        app.add_routes([web.post("/{api}/{path:.*}", self.model)])
        await (runner := web.AppRunner(app)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        try:
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()


def subjects(origin):
    yield "echo", {"type": "echo"}
    yield "python", {"type": "python", "handler": f"{__name__}:handle"}
    yield "http", {"type": "http", "url": f"{origin}/service", "secret": "whsec_" + "A" * 32}
    yield "langgraph", {"type": "langgraph", "graph": f"{__name__}:graph"}
    for api, model in {"chat": "m", **{api: vendor.model for api, vendor in VENDORS.items()}}.items():
        agent = {"type": "openai", "api": api, "base_url": f"{origin}/{api}/v1", "model": model}
        yield api, agent
        yield f"{api}, streamed", agent | {"extra_body": {"stream": True}}
        yield f"{api}, a write", agent | {"mcp": {"shop": {"url": f"{origin}/mcp", "tools": {"refund": "write"}}}}


async def timed(subject, mocks, answers, turns, length, seconds):
    """The median time from a message to its answer, and the gateway's CPU time for an answer, in ms."""
    mocks.answer, took = answer_to(str(length)), []
    reader, writer = await asyncio.open_connection("127.0.0.1", subject.port)
    cpu, end = sum(subject.process.cpu_times()[:2]), time.monotonic() + seconds
    while not took or time.monotonic() < end:
        session = next(_sessions)
        for turn in range(turns):
            request, began = load.webhook([session], f"{length} {turn} {WORDS * (length // 300)}"), time.monotonic()
            writer.write(request)
            await load.read_body(reader)
            assert await asyncio.wait_for(answers.get(), 30) == session
            took.append(time.monotonic() - began)
    writer.close()
    return 1000 * median(took), 1000 * (sum(subject.process.cpu_times()[:2]) - cpu) / len(took)


async def agents():
    mocks, answers = Mocks(), asyncio.Queue()
    async with mocks.serving() as origin, platform(answers.put_nowait) as api_base:
        for name, agent in subjects(origin):
            async with gateway(account={"api_base": api_base, "agent": "bench"}, agents={"bench": agent}) as subject:
                await timed(subject, mocks, answers, *SIZES["usual"], 0)
                figures = {size: await timed(subject, mocks, answers, *SIZES[size], SECONDS) for size in SIZES}
                failed = json.loads(await subject.admin("/api/messages?state=failed"))["rows"]
                assert not failed, failed[0]  # its notice has passed for an answer
            each = "".join(f"   {size} {took:5.1f} ms, CPU {cpu:5.1f} ms" for size, (took, cpu) in figures.items())
            print(f"  {name:22}{each}", flush=True)
