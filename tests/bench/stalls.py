"""Other people's worst ack, while the gateway handles the costliest input of each kind that fits its limits."""

import asyncio
import base64
import io
import json
import os
import re
from contextlib import asynccontextmanager, closing

import aiohttp
from aiohttp import web

from tests.support.model import calling, chunk, said
from tests.support.platforms import Delivery, DingTalk, Feishu, Slack, Telegram, Web
from tests.support.platforms.hooks import Alertmanager
from tests.support.waiting import free_port

from . import load
from .subjects import gateway

GOAL = 250  # ms
MANY = 80_000  # small objects, which come near the limit on a body's values
LONG = 3_900_000  # characters, which come near the limit on a body's size
ACCENTS = "\u0301" * 50_000 + "\u0316" * 50_000  # normalising has to sort them
PLATFORMS = WEB, SLACK, TELEGRAM, FEISHU, DINGTALK = Web(), Slack(), Telegram(), Feishu(), DingTalk()
ALERTS = Alertmanager()
ADMIN = {"Authorization": "Bearer bench"}


def form(body):
    headers = {"Content-Type": "multipart/form-data; boundary=b", "Idempotency-Key": "k"}
    return [Delivery("/chat/main/messages", body, headers)]


def chunked(path):
    head = f"POST {path} HTTP/1.1\r\nHost: bench\r\nTransfer-Encoding: chunked\r\n\r\n"
    return head.encode() + b"1\r\na\r\n" * 1_000_000 + b"0\r\n\r\n"


def hook(body):
    return Delivery("/webhooks/hook/main", body, ALERTS.headers(body, "", 0))


def notification(number, count=10_000):
    alerts = [ALERTS.alert("A", f"{number}-{id}") for id in range(count)]
    return hook(json.dumps(ALERTS.body("A", 0) | {"alerts": alerts}).encode())


def admin(path, body=None):
    return Delivery(path, None if body is None else json.dumps(body).encode(), ADMIN)


def feishu(kind, content):
    return [FEISHU.message("", message_type=kind, content=json.dumps(content))]


def whatsapp(request):
    head, _, body = request.partition(b"\r\n\r\n")
    return [Delivery(load.PATH, body, dict(line.split(": ") for line in head.decode().split("\r\n")[2:]))]


def asking(*answers):
    """A message for the model, and the model's answers: each a completion, or the text of a stream."""
    delivery = WEB.message("hi", wait=60)
    delivery.path = "/webhooks/web/model"
    return [delivery], [
        answer.encode() if isinstance(answer, str) else json.dumps(answer).encode() for answer in answers
    ]


def streamed(text):
    return asking(text + chunk("Done.", "stop") + "data: [DONE]\n\n")


def echoed(text):
    """`handler.echo` says it back, so each channel formats it and splits it."""
    return [platform.message(f"echo {text}") for platform in PLATFORMS]


def large_messages():
    return [WEB.message("hi", chat=f"chat{number}", more=[{"a": 1}] * MANY) for number in range(20)]


CASES = {
    "nothing": lambda: [WEB.message("hi")],
    "page: a form of line breaks": lambda: form(b"\r\n" * 4_000_000),
    "page: a part of header lines": lambda: form(b"--b\r\n" + b"a: b\r\n" * 1_300_000),
    "webhook: a body in chunks of one byte": lambda: [chunked(load.PATH)],
    "webhook: the same to an unknown path": lambda: [chunked("/nowhere")],
    "api: a run of accents": lambda: [WEB.message("a" + ACCENTS)],
    "api: files": lambda: [WEB.message("", files=[{"name": "a", "data": base64.b64encode(bytes(2_900_000)).decode()}])],
    "api: many values, twice": lambda: [WEB.message("hi", more=[{"a": 1}] * MANY)] * 2,
    "api: a long text": lambda: [WEB.message("a " * (LONG // 2))],
    "hook: 1 notification of 10,000 alerts": lambda: [notification(0)],
    "hook: 25 of them": lambda: [notification(number) for number in range(25)],
    "hook: 20, then the first again": lambda: [notification(number % 20) for number in range(21)],
    "hook: a form of escapes": lambda: [hook(b"payload=" + b"%20" * (LONG // 3))],
    "whatsapp: a batch of 1,000": lambda: whatsapp(load.webhook(range(1000))),
    "whatsapp: contacts": lambda: whatsapp(load.webhook([1], content={"type": "contacts", "contacts": [{}] * MANY})),
    "slack: references": lambda: [SLACK.message("<a|b>" * (LONG // 5))],
    "slack: emoji": lambda: [SLACK.message(":a:" * (LONG // 3))],
    "telegram: entities": lambda: [
        TELEGRAM.message("a" * 4096, entities=[{"type": "strikethrough", "offset": 0, "length": 4096}] * 50_000)
    ],
    "telegram: a poll": lambda: [TELEGRAM.message("", poll={"options": [{"text": "a"}] * MANY})],
    "feishu: a post": lambda: feishu("post", {"content": [[{"tag": "text", "text": "a"}]] * 50_000}),
    "feishu: a card": lambda: feishu("interactive", {"elements": [{"text": "a"}] * MANY}),
    "dingtalk: a forwarded chat": lambda: [
        DINGTALK.message("", msgtype="chatRecord", content={"chatRecord": [{"content": "a"}] * MANY})
    ],
    "reply: dense Markdown": lambda: echoed("*a* [b](c) `d` <e@\n\n" * 45_000),
    "reply: one run of marks": lambda: echoed("[*_~" * 240_000),
    "reply: short, dense Markdown": lambda: echoed("[*_~" * 120),
    "model: a stream of line breaks": lambda: streamed("\n" * 8_000_000),
    "model: a stream of empty events": lambda: streamed("data:{}\n\n" * 500_000),
    "model: an event of many lines": lambda: streamed("data:\n" * 1_000_000 + "\n"),
    "model: an event of one long line": lambda: streamed(chunk(padding="a" * 2 * LONG)),
    "model: reasoning tags": lambda: asking(said("`a` <think>b</think>" * 49_000 + "Done.")),
    "model: tags in code": lambda: asking(said("`<tool_call>` `<think>`\n" * 4900 + "a " * 440_000)),
    "model: spaces": lambda: asking(said("<think>a</think>b" + " " * 990_000 + "c")),
    "model: half tags, cut short": lambda: asking(said("<think>a</think>" + "<" * 990_000, "length")),
    "mcp: a result of 100,000 parts": lambda: asking(calling(("lookup", {})), said("Done.")),
    "admin: a million ids to read": lambda: [admin("/api/rows", [*map(str, range(10**6))])],
    "admin: 8 million ids to change": lambda: [admin("/api/all/dismiss", [""] * 8_000_000)],
    "admin: a long time": lambda: [admin(f"/api/messages?since={'1' * 8000}x")],
    "admin: a long search": lambda: [WEB.message("1 " * (LONG // 2)), admin(f"/api/messages?q={'1+' * 4000}x")],
    "admin: a search in a long text": lambda: [WEB.message("é1 " * 400_000), admin("/api/messages?q=11111111")],
    "admin: a search in accents": lambda: [WEB.message("a" + ACCENTS), admin("/api/messages?q=nowhere")],
    "admin: a page of large messages": lambda: [*large_messages(), admin("/api/messages")],
}


@asynccontextmanager
async def endpoints(answers):
    """A model that gives these answers, and an MCP server. What they send is made beforehand."""
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "shop", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "lookup", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "a"}] * 100_000},
    }
    results = {method: f'"result": {json.dumps(result)}' for method, result in results.items()}

    async def model(request):
        answer = answers.pop(0)
        return web.Response(body=answer, content_type="application/json" if answer[:1] == b"{" else "text/event-stream")

    async def mcp(request):
        if "id" not in (call := await request.json()):
            return web.Response(status=202)
        result = results.get(call["method"], '"error": {"code": -32601, "message": "no such method"}')
        return web.json_response(text=f'{{"jsonrpc": "2.0", "id": {json.dumps(call["id"])}, {result}}}')

    app = web.Application(client_max_size=2**25)
    app.add_routes([web.post("/v1/chat/completions", model), web.post("/mcp", mcp)])
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", port := free_port()).start()
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        await runner.cleanup()


def config(origin):
    for platform in PLATFORMS:
        platform.origin = origin
    channels = {platform.name: {"main": platform.settings()} for platform in PLATFORMS}
    channels["web"] = {"main": WEB.settings() | {"page": True}, "model": WEB.settings() | {"agent": "model"}}
    channels["hook"] = {"main": ALERTS.settings()}
    shop = {"url": f"{origin}/mcp", "tools": {"lookup": "read"}}
    model = {"type": "openai", "base_url": f"{origin}/v1", "model": "m", "mcp": {"shop": shop}}
    return {"channels": channels, "agents": {"model": model}}


def cpu(subject):
    return sum(subject.process.cpu_times()[:2])


async def request(subject, http, delivery):
    """Returns the status. A delivery that is bytes is sent as it is."""
    if isinstance(delivery, bytes):
        reader, writer = await asyncio.open_connection("127.0.0.1", subject.port)
        with closing(writer):
            writer.write(delivery)
            status = int((await reader.readline()).split()[1])
            await writer.drain()
            return status
    port = subject.admin_port if delivery.path.startswith("/api/") else subject.port
    method, body = ("GET", None) if delivery.body is None else ("POST", io.BytesIO(delivery.body))
    url = f"http://127.0.0.1:{port}{delivery.path}"
    async with http.request(method, url, data=body, headers=delivery.headers) as response:
        await response.read()
        return response.status


async def deliver(subject, http, deliveries):
    """Send each in turn, and wait until the gateway has little left to do. Returns the last status."""
    statuses = [await request(subject, http, delivery) for delivery in deliveries]
    before = -1
    while cpu(subject) - before > 0.08:
        before = cpu(subject)
        await asyncio.sleep(0.4)
    return statuses[-1]


async def measure(subject, deliveries):
    """The CPU time that an ack had to wait for is shown too, since a busy machine does not stretch that."""
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
        (await http.get(f"http://127.0.0.1:{subject.port}/chat/main")).close()
        began, acks, work = cpu(subject), [], asyncio.create_task(deliver(subject, http, deliveries))
        while not work.done():
            before = cpu(subject)
            (seconds,) = await load.send([subject.port], [load.webhook([len(acks)])], 1)
            acks.append((seconds, cpu(subject) - before))
            await asyncio.sleep(0.025)
    worst, worst_cpu = (1000 * max(column) for column in zip(*acks, strict=True))
    figures = f"worst ack {worst:5.0f} ms, {worst_cpu:5.0f} ms in CPU time; {cpu(subject) - began:4.1f} s of CPU in all"
    return f"{work.result()}   {figures}{'   over the goal' * (worst > GOAL)}"


async def stalls(**options):
    """ONLY='model|mcp' measures the cases whose names match."""
    answers = []
    async with endpoints(answers) as origin, gateway("echo", **config(origin), **options) as subject:
        await load.send([subject.port], load.webhooks(10), 1)
        for name, make in CASES.items():
            if re.search(os.environ.get("ONLY", ""), name):
                made = make()
                deliveries, answers[:] = made if isinstance(made, tuple) else (made, [])
                print(f"  {name:40}{await measure(subject, deliveries)}", flush=True)
