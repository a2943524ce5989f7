"""Counts what one message costs. `python -m tests.bench.cost` compares that with `cost.json`, and `--write` saves it.

A real gateway serves signed WhatsApp webhooks in this process. Its clocks stand still and its threads take turns, so
the counts depend on the code alone, and not on how busy the machine is.
"""

import asyncio
import json
import os
import random
import re
import selectors
import signal
import sqlite3
import sys
import tempfile
import time
from collections import Counter, defaultdict, deque
from contextlib import closing, contextmanager, redirect_stderr, suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

from tests.support.waiting import free_port

from . import load

BASELINE = Path(__file__).with_name("cost.json")
HANDLERS = {"plain": "nothing", "with a reply": "reply"}
TOLERANCE = 0.02
EARLIER = 3  # messages from the same person, which fill the caches and begin the history

_COMPREHENSION = re.compile(r"<(listcomp|dictcomp|setcomp|genexpr)>\.?")  # Python 3.12 gives most of them no frame
_BLOB = re.compile(r"x'([0-9a-f]*)'")
_VALUE = re.compile(r"x?'(?:[^']|'')*'|(?<![\w?])-?\d[\w.+]*|(?<!NOT )NULL")


class Meter:
    """Counts by measure, and within a measure by function, statement, table or index."""

    def __init__(self, root):
        self._ours = tuple(f"{root / package}{os.sep}" for package in ("gateway", "adapters"))
        self._root = root
        self.counts = defaultdict(Counter)
        self._frames = set()

    def note_call(self, frame, event, argument):
        """A profile function. A coroutine counts once, however often it is resumed."""
        code = frame.f_code
        if event == "call" and code.co_filename.startswith(self._ours) and frame not in self._frames:
            self._frames.add(frame)
            if not _COMPREHENSION.match(code.co_name):
                file = Path(code.co_filename).relative_to(self._root)
                self.counts["calls"][f"{file}:{_COMPREHENSION.sub('', code.co_qualname)}"] += 1

    def note_statement(self, sql):
        shape = " ".join(_VALUE.sub("?", sql).split())
        self.counts["commits" if shape == "COMMIT" else "statements"][shape] += 1
        if size := sum(map(len, _BLOB.findall(sql))) // 2:
            self.counts["bytes written"][re.search(r"(?:INTO|UPDATE OR FAIL|UPDATE|FROM) (\w+)", shape)[1]] += size

    @contextmanager
    def counting(self, database):
        before = _stored(database)
        self.counts.clear()
        yield
        self.counts["bytes stored"] = _stored(database) - before


def _stored(database):
    """The bytes in each table and index. Some builds of SQLite cannot tell."""
    with closing(sqlite3.Connection(database)) as db, suppress(sqlite3.OperationalError):
        return Counter(dict(db.execute("SELECT name, sum(payload) FROM dbstat GROUP BY name")))
    return Counter()


class Turns(selectors.DefaultSelector):
    """Fixes the order of events: first the loop's callbacks, then one call in a thread, and only then the sockets."""

    def __init__(self):
        super().__init__()
        self.thread_calls, self.when_idle = deque(), deque()

    def select(self, timeout=None):
        if timeout == 0:
            return []
        if waiting := self.thread_calls or self.when_idle:
            waiting.popleft()()
            return []
        return super().select()


class OrderlyLoop(asyncio.SelectorEventLoop):
    def __init__(self, profile):
        self._turns, self._profile = Turns(), profile
        super().__init__(self._turns)

    def run_in_executor(self, executor, function, *args):
        if executor is None:
            return super().run_in_executor(None, function, *args)

        def in_thread():
            sys.setprofile(self._profile)
            return function(*args)

        def take_turn():
            try:
                future.set_result(executor.submit(in_thread).result())
            except Exception as error:
                future.set_exception(error)

        future = self.create_future()
        self._turns.thread_calls.append(take_turn)
        return future

    async def idle(self):
        """Wait until only a socket or a timer could give the gateway more to do."""
        future = self.create_future()
        self._turns.when_idle.append(partial(future.set_result, None))
        await future


class Log:
    """Stands in for stderr, so that the conversation can wait for a line without polling."""

    def __init__(self):
        self._lines = asyncio.Queue()
        self.write = self._lines.put_nowait

    async def until(self, event):
        while f'"event":"{event}"' not in (line := await self._lines.get()):
            assert '"level":"error"' not in line, line


async def _converse(meter, handler, folder, log):
    """Serve, and return the counts for the last of a few messages."""
    from gateway.app import load_config
    from gateway.cli.listeners import serve_until_signal

    loop, replies = asyncio.get_running_loop(), asyncio.Queue()

    async def platform(reader, writer):
        with closing(writer), suppress(asyncio.IncompleteReadError):
            while True:
                await load.read_body(reader)
                replies.put_nowait(writer)

    async def exchange(number):
        with patch("os.urandom", random.Random(f"{handler} {number}").randbytes):
            writer.write(load.webhook([0], f"Could you send me the report number {number:06}?"))
        await load.read_body(reader)
        await loop.idle()
        if handler == "reply":
            body = json.dumps({"messages": [{"id": f"wamid.{number:056}"}]})
            response = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
            (await replies.get()).write(response.encode())
            await log.until("reply_sent")
            await loop.idle()

    async with await asyncio.start_server(platform, "127.0.0.1", 0) as server:
        account = {"app_secret": load.SECRET, "verify_token": "v", "access_token": "t", "allow_from": ["*"]}
        account["api_base"] = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        config = {
            "store": "gateway.db",
            "server": {"port": (port := free_port())},
            "admin": {"port": 0, "token": "bench"},
            "agent": {"type": "python", "handler": f"tests.bench.handler:{handler}"},
            "channels": {"whatsapp": {"main": account}},
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        serving = asyncio.create_task(serve_until_signal(load_config(folder / "config.yaml")))
        listening = asyncio.create_task(log.until("listening"))
        for task in (await asyncio.wait([serving, listening], return_when=asyncio.FIRST_COMPLETED))[0]:
            task.result()
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number in range(EARLIER):
            await exchange(number)
        with meter.counting(folder / "gateway.db"):
            await exchange(EARLIER)
        counts = {measure: dict(sorted(found.items())) for measure, found in sorted(meter.counts.items())}
        writer.close()
        signal.raise_signal(signal.SIGTERM)
        await serving
    return counts


def measure(meter_type=Meter):
    """The counts for each kind of message. This stops the process's clocks for good."""
    time.time = lambda: 1_800_000_000.25
    time.monotonic = lambda: 1000.0
    time.clock_gettime = lambda clock: 1000.0
    import gateway  # only now, since it keeps references to the clocks
    from gateway.support import logs

    def connect(*args, **options):
        db = sqlite3.Connection(*args, **options)
        db.set_trace_callback(meter.note_statement)
        return db

    meter, costs = meter_type(Path(gateway.__file__).parents[1]), {}
    logs.configure("info", "json")
    for name, handler in HANDLERS.items():
        with (
            tempfile.TemporaryDirectory() as folder,
            patch.dict(os.environ, XDG_STATE_HOME=folder, BENCH_MARK_EVERY="1000"),
            patch("sqlite3.connect", connect),
            redirect_stderr(Log()) as log,
            asyncio.Runner(loop_factory=partial(OrderlyLoop, meter.note_call)) as runner,
        ):
            sys.setprofile(meter.note_call)
            costs[name] = runner.run(_converse(meter, handler, Path(folder), log))
            sys.setprofile(None)
    return costs


def compare(baseline, costs):
    """Return whether every total is within the tolerance, and a report of the totals and of what has changed."""
    is_within, lines = True, []
    for name, measures in costs.items():
        for measure, found in measures.items():
            was, now = Counter(baseline[name].get(measure)), Counter(found)
            has_grown = now.total() > was.total() * (1 + TOLERANCE)
            is_within &= not has_grown
            lines.append(f"{name}, {measure}: {was.total()} -> {now.total()}{'   TOO MANY' if has_grown else ''}")
            changes = sorted((was[what] - now[what], what) for what in was | now if was[what] != now[what])
            lines += [f"  {-fall:+5}  {what}" for fall, what in changes]
    return is_within, "\n".join(lines)


if __name__ == "__main__":
    costs = measure()
    if "--write" in sys.argv:
        BASELINE.write_text(json.dumps(costs, indent=1) + "\n")
    is_within, report = compare(json.loads(BASELINE.read_text()), costs)
    print(report)
    sys.exit(0 if is_within else "If a message has to cost this much, run: python -m tests.bench.cost --write")
