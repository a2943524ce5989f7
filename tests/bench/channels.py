"""The time from a message to the last part of its answer on each channel, at a usual size and at ten times that.

One person writes, and waits for each answer. The wall time includes the fake platform's work; the CPU time does not.
"""

import asyncio
import itertools
import json
import time
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from statistics import median

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.platforms import Delivery, DingTalk, Feishu, Slack, Telegram, Web, WhatsApp
from tests.support.platforms.hooks import Alertmanager

from .subjects import ROUNDS, gateway

ANSWERS = 8  # of each size in a round
SIZES = {"usual": 1, "ten times": 10}
LAST_WORDS = "Is there anything else?"
QUESTION = "Hi, I ordered a desk lamp and two bulbs last week (A-{}), and only the bulbs came. Can I still cancel? "
SECTIONS = [
    """## Your order A-{number}

Thanks for waiting. Your order was split into **two parcels**, because the lamp was out of stock in our main warehouse.
The second parcel left on Tuesday, and you can [follow it here](https://shop.example/track/A-{number}?lang=en).

| Item | Quantity | Price | Status |
|---|---:|---:|---|
| Desk lamp, brass | 1 | $64.00 | *On its way* |
| LED bulb E27 (warm white) | 2 | $11.80 | Delivered |
| Shipping | | $0.00 | |

If you would rather not wait, you have three options:

1. **Cancel the lamp.** We refund $64.00 to your card within 3-5 working days.
2. **Swap it** for the black model, which can ship today.
3. Keep the order, and get 10% off your next one with the code `SORRY10`.

> A parcel that has already left can't be recalled, so please refuse it at the door if you cancel.
""",
    """### Why the export fails

The job stops because `export_orders()` opens a new connection for each row, and the pool only has 10. After about
{number} rows it's exhausted, and you get a `TimeoutError`. Open one connection and reuse it:

```python
async def export_orders(pool, path):
    async with pool.acquire() as connection:
        rows = await connection.fetch("SELECT * FROM orders WHERE total > $1", 0)
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows(rows)
```

A few things to check afterwards:

- Set `max_size` to at least the number of workers.
  - With 4 workers, 8 is plenty.
  - Don't go above the server's `max_connections`.
- Large tables should be read with a *cursor*, as https://docs.example.com/guide/cursors explains.
- Run `pytest tests/test_export.py -q` before you deploy.
""",
    """**退货流程**（订单 A-{number}）

您好，商品签收后 **7 天内**可以申请无理由退货。请保持包装完好，并附上发票。具体步骤如下：

1. 打开[订单页面](https://shop.example/orders/A-{number})，点击“申请退货”。
2. 选择退货原因，并上传商品照片（最多 5 张）。
3. 审核通过后，快递员会在 *48 小时内*上门取件。

---

In short: you can return anything within seven days of delivery, and we pay for the collection. The refund goes back to
the way you paid. Most banks show it after two or three days, but some take up to ten, so there's no need to worry if it
isn't there at once. If the item was a gift, we can give you store credit instead, and the buyer won't be told.

Bulbs, batteries and anything made to measure are the exceptions. We still replace those if they arrive damaged; just
send us a photo of the item and its box, or write to help@shop.example.
""",
]
_numbers = itertools.count(1000)  # no two answers are the same, and nobody looks like an auto-responder


async def answer(message, run):
    """The gateway's handler. The message says how many sections it wants."""
    numbers = itertools.islice(_numbers, 10 if "in detail" in message.text else 1)
    return "\n".join(SECTIONS[number % len(SECTIONS)].format(number=number) for number in numbers) + f"\n{LAST_WORDS}"


def question(size):
    return ("Tell me in detail. " if size > 1 else "") + QUESTION.format(next(_numbers)) * size


def alerts(size):
    name = "Disk is full" + " in detail" * (size > 1)
    return Alertmanager().event(alerts=[Alertmanager.alert(name, id) for id in itertools.islice(_numbers, size)])


def from_visitor(headers, size):
    body = json.dumps({"text": question(size)}).encode()
    return Delivery("/chat/main/messages", body, headers | {"Idempotency-Key": str(next(_numbers))})


class Screen(list):
    """Stands in for a fake's `shown`, so that nobody has to poll it."""

    def __init__(self):
        self.answers = asyncio.Queue()

    def append(self, text):
        if LAST_WORDS in text:
            self.answers.put_nowait(text)


@asynccontextmanager
async def serving(fake):
    app = web.Application()
    app.add_routes(fake.routes())
    async with TestServer(app) as server:
        fake.origin, fake.shown = f"http://127.0.0.1:{server.port}", Screen()
        yield fake


async def streamed_answer(stream):
    while LAST_WORDS.encode() not in (line := await stream.content.readline()):
        assert line, "the stream has ended"


async def timed(http, subject, message, answered):
    """Each answer's time, and the gateway's CPU time for all of them, in seconds."""
    before, seconds = sum(subject.process.cpu_times()[:2]), []
    for _ in range(ANSWERS):
        delivery, began = message(), time.monotonic()
        async with asyncio.timeout(30):
            async with http.post(delivery.path, data=delivery.body, headers=delivery.headers) as response:
                await response.read()
            await answered()
        seconds.append(time.monotonic() - began)
    return seconds, sum(subject.process.cpu_times()[:2]) - before


async def channels():
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        fakes = [await enter(serving(kind())) for kind in (WhatsApp, Slack, Telegram, Feishu, DingTalk)]
        accounts = {fake.name: fake.settings() for fake in fakes} | {
            "web": Web().settings() | {"page": True},
            "hook": Alertmanager().settings() | {"to": "web/main:chat:ops"},
        }
        accounts = {name: {"main": settings | {"agent": "writer"}} for name, settings in accounts.items()}
        writer = {"type": "python", "handler": f"{__name__}:answer"}
        subject = await enter(gateway(channels=accounts, agents={"writer": writer}))
        http = await enter(aiohttp.ClientSession(f"http://127.0.0.1:{subject.port}", raise_for_status=True))

        async def stream(path, headers):
            return partial(streamed_answer, await enter(http.get(path, headers=headers)))

        def writing_on(fake):
            return lambda size: fake.message(question(size))

        cookies = (await enter(http.get("/chat/main"))).cookies
        visitor = {"Cookie": "; ".join(f"{name}={cookie.value}" for name, cookie in cookies.items())}
        ways = {type(fake).__name__: (writing_on(fake), fake.shown.answers.get) for fake in fakes} | {
            "Web API": (writing_on(Web()), await stream("/webhooks/web/main/events?session=chat1", Web.AUTH)),
            "chat page": (partial(from_visitor, visitor), await stream("/chat/main/events", visitor)),
            "hook, to Web": (alerts, await stream("/webhooks/web/main/events?session=ops", Web.AUTH)),
        }
        for name, (message, answered) in ways.items():
            await timed(http, subject, partial(message, 1), answered)  # warms up
            figures = []
            for label, size in SIZES.items():
                rounds = [await timed(http, subject, partial(message, size), answered) for _ in range(ROUNDS)]
                took = 1000 * median(one for seconds, _ in rounds for one in seconds)
                cpu = 1000 * sum(cpu for _, cpu in rounds) / (ROUNDS * ANSWERS)
                figures.append(f"{label} {took:5.1f} ms, CPU {cpu:4.1f} ms")
            print(f"  {name:14}{'   '.join(figures)}", flush=True)
