"""Starts a server in its own process, and measures it from outside."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import aiohttp
import psutil

from tests.support.waiting import free_port, until

from . import load

ROOT = Path(__file__).parents[2]
MARK_EVERY = 100
ROUNDS = int(os.environ.get("ROUNDS", 5))
MESSAGES = 20_000


@dataclass
class Subject:
    folder: Path
    port: int
    process: psutil.Process
    startup: float
    admin_port: int = 0

    async def admin(self, path):
        url, headers = f"http://127.0.0.1:{self.admin_port}{path}", {"Authorization": "Bearer bench"}
        async with aiohttp.request("GET", url, headers=headers, raise_for_status=True) as response:
            return await response.text()

    @property
    def megabytes(self):
        return self.process.memory_info().rss / 1e6

    @property
    def marks(self):
        path = self.folder / "marks"
        return [float(line) for line in path.read_text().split()] if path.exists() else []


def scratch():
    """Inside the checkout, since /tmp can be a RAM disk on which fsync is free."""
    (ROOT / "build").mkdir(exist_ok=True)
    return tempfile.TemporaryDirectory(dir=ROOT / "build")


@asynccontextmanager
async def running(arguments, folder, port, mark_every=MARK_EVERY, code=ROOT):
    async def listens():
        try:
            (await asyncio.open_connection("127.0.0.1", port))[1].close()
        except OSError:
            assert process.poll() is None, (folder / "log").read_text()
            return False
        return True

    env = os.environ | {"PYTHONPATH": f"{code}{os.pathsep}{ROOT}", "BENCH_MARK_EVERY": str(mark_every)}
    began = time.monotonic()
    with (folder / "log").open("a") as log:
        process = subprocess.Popen([sys.executable, "-m", *arguments], cwd=folder, env=env, stdout=log, stderr=log)
    try:
        await until(listens, 900)
        yield Subject(folder, port, psutil.Process(process.pid), time.monotonic() - began)
    finally:
        process.terminate()
        process.wait()


@asynccontextmanager
async def peer(name):
    module = ["tests.bench.limit"] if name == "limit" else ["tests.bench.peers", name]
    with scratch() as folder:
        async with running([*module, str(port := free_port())], Path(folder), port) as subject:
            yield subject


@asynccontextmanager
async def gateway(handler="nothing", account=None, mark_every=MARK_EVERY, code=ROOT, **config):
    secrets = {"app_secret": load.SECRET, "verify_token": "v", "access_token": "t"}
    port, admin_port = free_port(), free_port()
    config |= {
        "server": {"port": port, "shutdown_grace": 1},
        "admin": {"port": admin_port, "token": "bench"},
        "agent": {"type": "python", "handler": f"tests.bench.handler:{handler}"},
        "channels": {
            "whatsapp": {"main": {**secrets, "allow_from": ["*"], "api_base": "http://127.0.0.1:9", **(account or {})}},
            **config.get("channels", {}),
        },
    }
    with scratch() as folder:
        Path(folder, "config.yaml").write_text(json.dumps(config))
        async with running(["gateway", "serve"], Path(folder), port, mark_every, code) as subject:
            subject.admin_port = admin_port
            yield subject


@asynccontextmanager
async def answering(handler):
    """A gateway, and the fake platform that takes its replies."""
    async with peer("platform") as fake, gateway(handler, {"api_base": f"http://127.0.0.1:{fake.port}"}) as subject:
        yield subject, fake


async def warm_round(subject, messages=MESSAGES):
    await throughput([subject], load.webhooks(messages // 10))
    return await throughput([subject], load.webhooks(messages))


async def interleaved(starts, messages=MESSAGES):
    """Each subject's medians over fresh processes, taken in turn."""
    rounds = {name: [] for name in starts}
    for _ in range(ROUNDS):
        for name, start in starts.items():
            async with start() as subject:
                rounds[name].append(await warm_round(subject, messages))
    return {name: [median(column) for column in zip(*results, strict=True)] for name, results in rounds.items()}


def report(name, rate, latency, megabytes, note=""):
    print(f"  {name:34}{rate:8,.0f}/s   ack p99 {latency:4.0f} ms   {megabytes:4.0f} MB   {note}", flush=True)


async def throughput(subjects, requests, counters=None, mark_every=MARK_EVERY, calls=None):
    """Messages a second until the last handler has ended, ack p99 in ms, and resident MB."""
    counters, calls = counters or subjects, calls or len(requests)

    def marks():
        return sorted(mark for subject in counters for mark in subject.marks)

    expected, began = len(marks()) + calls // mark_every, time.monotonic()
    latencies = await load.send([subject.port for subject in subjects], requests)
    await until(lambda: len(marks()) >= expected, 600)
    return calls / (marks()[-1] - began), p99(latencies), subjects[0].megabytes


def p99(latencies):
    return 1000 * latencies[len(latencies) * 99 // 100]
