"""The real job: a message and its answer. Each connection waits for the answer before it posts again."""

import asyncio
import json
import os
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from statistics import median
from unittest.mock import patch

from . import load
from .subjects import ROUNDS, gateway, peer

MESSAGES = {1: 1000, 4: 2000, 64: 4000}  # for each number of connections


@asynccontextmanager
async def platform(arrived):
    """Takes replies in this process, and calls `arrived` with each one's addressee. Gives its origin."""

    async def serve(reader, writer):
        try:
            while True:
                reply = json.loads(await load.read_body(reader))
                to = reply.get("to") or reply["recipient"]
                body = json.dumps(
                    {"contacts": [{"input": to, "wa_id": to}], "messages": [{"id": os.urandom(16).hex()}]}
                )
                head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
                writer.write(f"{head}\r\n\r\n{body}".encode())
                arrived(int(to[-7:]))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def converse(port, waiting, connections, count):
    """Answers a second."""
    queue = enumerate(load.webhooks(count))

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number, request in queue:
            answer = waiting[number % load.SESSIONS] = asyncio.get_running_loop().create_future()
            writer.write(request)
            await load.read_body(reader)
            await answer
        writer.close()

    began = time.monotonic()
    await asyncio.gather(*(connection() for _ in range(connections)))
    return count / (time.monotonic() - began)


async def answers():
    waiting, rates = {}, defaultdict(lambda: defaultdict(list))
    async with platform(lambda session: waiting.pop(session).set_result(None)) as origin:
        starts = {
            "the limit": lambda: peer("limit"),
            "pywa": lambda: peer("pywa"),
            "once-gateway": lambda: gateway("reply", {"api_base": origin}),
        }
        for _ in range(ROUNDS):
            for name, start in starts.items():
                with patch.dict(os.environ, BENCH_PLATFORM=origin):
                    async with start() as subject:
                        await converse(subject.port, waiting, 4, 300)
                        for connections, count in MESSAGES.items():
                            count //= 8 if (name, connections) == ("pywa", 64) else 1  # its client is very slow there
                            rates[name][connections].append(await converse(subject.port, waiting, connections, count))
    best = {name: max(map(median, found.values())) for name, found in rates.items()}
    for name, found in rates.items():
        each = "".join(f"{median(rate):8,.0f}/s with {connections}" for connections, rate in found.items())
        print(f"  {name:14}{each}   at its best {best[name] / best['pywa']:.2f} x pywa", flush=True)
