"""A real gateway process, driven from outside."""

import json
import multiprocessing
import os
import signal
import uuid
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gateway.admin import audit
from gateway.admin.operations import Operations
from gateway.config.schema import StoreSettings
from gateway.ledger.tx import Rules
from gateway.model.documents import Record
from gateway.model.queries import Filter
from gateway.store.factory import make_store

from . import child, limits
from .platforms import Delivery
from .waiting import free_port, until

AGENT = Path(__file__).with_name("agent.py")
ADMIN_TOKEN = "admin-s3cret"
STOPPABLE = (child.let_clock_stop,)  # for `Server.start`, before `Server.clock_stopped`

# Forked from a process that has done the imports, a gateway starts in a few hundredths of a second.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.support.crashes", "tests.support.warm"])


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.code == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]


def _fork(env, out, err, steps):
    widen = [(child.patch, *limit.rsplit(".", 1), limits.WIDE) for limit in limits.now_wide]
    process = _forks.Process(target=child.run, args=(env, out, err, [*widen, *steps]), daemon=True)
    process.start()
    return process


def command(folder, *args, env=None, setup=()):
    """Run the `gateway` command to its end."""
    return forked(folder, child.gateway, [*map(str, args)], env=env, setup=setup)


async def forked(folder, function, *args, env=None, setup=()):
    out, err = (folder / f"{uuid.uuid4().hex}.{name}" for name in ("out", "err"))
    process = _fork(env or {}, out, err, [*setup, (function, *args)])
    await until(lambda: process.exitcode is not None)
    result = Result(process.exitcode, out.read_text(), err.read_text())
    out.unlink()
    err.unlink()
    return result


class Reader:
    """What an operator sees of a store, oldest first."""

    def __init__(self, store):
        self._store, self._operations = store, Operations(store, "test")

    async def messages(self):
        return [view async for view in self._operations.messages(Filter())][::-1]

    async def actions(self):
        return [view async for view in self._operations.actions(Filter())][::-1]

    async def states(self):
        return [record.state for record in await self._store.page(Record, Filter(), 100_000)][::-1]

    async def audit(self):
        return [row async for row in audit.rows(self._store, Filter())][::-1]

    async def is_quiet(self):
        if await self._store.page(Record, Filter(state="running"), 1):  # the usual answer, at a fraction of the cost
            return False

        def is_busy(items):
            items = [item for item in items if "cardNotExist" not in item["reason"]]  # it is awaited for minutes
            return any(item["state"] in ("queued", "running", "started") for item in items)

        if is_busy(messages := await self.messages()) or is_busy(await self.actions()):
            return False
        return messages == await self.messages()  # a failed reply can queue its message again


class Server:
    def __init__(self, folder, http, config, name="config"):
        self.folder, self.http = folder, http
        self.url, self.admin_url = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self.path, self.log_path = folder / f"{name}.yaml", folder / f"{name}.log"
        self.config = {
            **config,
            "server": {"port": int(self.url.rpartition(":")[2]), "shutdown_grace": 5, **config.get("server", {})},
            "admin": {"port": int(self.admin_url.rpartition(":")[2]), "token": ADMIN_TOKEN, **config.get("admin", {})},
        }
        self.env = {"TEST_FOLDER": str(folder)}
        self.process = None
        self.save()

    @property
    def store(self):
        """The settings with which another replica shares its store."""
        return {name: self.config[name] for name in ("store", "postgres", "redis") if name in self.config}

    def save(self):
        self.path.write_text(json.dumps(self.config, indent=1, ensure_ascii=False))

    async def start(self, *setup):
        """`setup` holds functions of `child` or `crashes`, each with its arguments."""
        self.save()
        self.setup = setup
        self.log_path.touch()
        starts = len(self.events("listening"))
        steps = [*setup, (child.gateway, ["serve", "-c", str(self.path)])]
        self.process = _fork(self.env, self.log_path, self.log_path, steps)
        await until(lambda: len(self.events("listening")) > starts or not self.alive)
        assert self.alive or self.process.exitcode == -signal.SIGKILL, self.log
        return self

    @contextmanager
    def clock_stopped(self):
        """No window closes and no run times out meanwhile, however long the test takes. The clock then catches up."""
        assert STOPPABLE in self.setup
        (switch := self.folder / "clock-stopped").touch()
        yield
        switch.unlink()

    @property
    def alive(self):
        return self.process.exitcode is None

    def send_signal(self, number):
        os.kill(self.process.pid, number)

    async def stop(self, number=signal.SIGTERM):
        if self.process and self.alive:
            with suppress(ProcessLookupError):  # it has just died by itself
                self.send_signal(number)
            await until(lambda: not self.alive)
        return self.process and self.process.exitcode

    async def kill(self):
        await self.stop(signal.SIGKILL)

    async def crash(self, *setup):
        await self.kill()
        await self.start(*setup)

    @property
    def log(self):
        return self.log_path.read_text()

    def events(self, name):
        return [json.loads(line) for line in self.log.split("\n")[:-1] if f'"event":"{name}"' in line]

    async def post(self, delivery):
        async with self.http.post(self.url + delivery.path, data=delivery.body, headers=delivery.headers) as response:
            await response.read()
            return response

    async def deliver(self, delivery):
        response = await self.post(delivery)
        assert response.status in (200, 202), await response.text()
        return delivery

    def send(self, to, text, key, *, wait=0, token="send-s3cret", **more):
        headers = {
            "Authorization": f"Bearer {token}",
            "Idempotency-Key": key,
            **({"Prefer": f"wait={wait}"} if wait else {}),
        }
        return self.post(Delivery("/send", json.dumps({"to": to, "text": text, **more}).encode(), headers))

    async def get(self, path, **options):
        async with self.http.get(self.url + path, **options) as response:
            await response.read()
            return response

    async def admin(self, path, method="GET"):
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        async with self.http.request(method, self.admin_url + path, headers=headers) as response:
            assert response.status == 200, await response.text()
            return await (response.text() if path == "/metrics" else response.json())

    async def cli(self, *args):
        return await command(self.folder, *args, "-c", self.path, env=self.env)

    @asynccontextmanager
    async def _reader(self):
        """Opening a store costs several times what reading it does, so a wait opens it once for all its polls."""
        store = make_store(StoreSettings(**self.store), self.folder, Rules(vocabulary=None))
        try:
            await store.open(serve=False)
            await store.upgrade()
            yield Reader(store)
        finally:
            await store.close()

    async def _list(self, command, filters):
        """Oldest first. Tests poll these, so an unfiltered list is read without starting a process."""
        if filters:
            return (await self.cli(command, "list", "--json", "--limit", "0", *filters)).rows[::-1]
        async with self._reader() as reader:
            return await (reader.messages() if command == "messages" else reader.actions())

    def messages(self, *filters):
        return self._list("messages", filters)

    def actions(self, *filters):
        return self._list("actions", filters)

    async def states(self):
        return [message["state"] for message in await self.messages()]

    async def audit(self):
        """Oldest first."""
        async with self._reader() as reader:
            return await reader.audit()

    async def reaches(self, *states):
        """Wait until the messages, oldest first, are in exactly these states."""

        async def there():
            return await reader.states() == [*states]

        async with self._reader() as reader:
            await until(there)

    async def quiet(self, or_dead=False):
        """Wait until nothing is queued, running or about to be sent."""

        async def is_at_rest():
            return (or_dead and not self.alive) or await reader.is_quiet()

        async with self._reader() as reader:
            await until(is_at_rest, 60)

    def journal(self, name):
        """What the test agent has written down: its `runs`, or its `effects`."""
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    @property
    def runs(self):
        return self.journal("runs")

    @property
    def effects(self):
        return self.journal("effects")

    def open_gate(self, name="gate"):
        (self.folder / name).touch()


async def run_with(folder, name, **config):
    path = folder / "check.yaml"
    path.write_text(json.dumps({"channels": {"web": {"main": {"token": "t"}}}, **config}))
    return await command(folder, name, "-c", path)
