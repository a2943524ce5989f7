"""A gateway in this process, with the real ledger and runner, on a clock of the test's own. Nothing runs unasked."""

import asyncio
import itertools
import json
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass

from gateway import Adapter, Destination, Gateway, Message
from gateway.admin.operations import Operations
from gateway.delivery.sender import Sender
from gateway.ledger import runs, sending, upkeep
from gateway.model.documents import run_lane, send_lane
from gateway.model.queries import Filter
from gateway.runtime.isolation import isolate_handlers
from gateway.runtime.runner import Runner
from gateway.store.lease import Lease
from gateway.support.clock import Clock, Reading

ACCOUNT = "chat/main"


@dataclass
class Shown:
    id: str
    text: str
    to: str
    thread: str


class Platform(Adapter):
    world = None

    def verify(self, delivery):
        raise NotImplementedError

    async def parse(self, event):
        return [event]

    def locate(self, address):
        return Destination(address, {"to": address.id, "thread": ""})

    async def upload(self, file, route):
        return f"[{file.data.decode()}]"

    async def send_file(self, reply):
        reply.text = reply.handle
        return await self.send(reply)

    async def send(self, reply):
        world, self.world.route = self.world, reply.route
        if error := world.refuse(reply.text):
            raise error
        world.shown.append(Shown(f"out{len(world.shown)}", reply.text, **reply.route))
        return world.shown[-1].id if world.gives_ids else None


class StoppedClock(Clock):
    now = 1_800_000_000.25

    def read(self, wall, asked):
        return Reading(self.now)


class World(AsyncExitStack):
    def __init__(self, folder, handler, **config):
        super().__init__()
        self.handler, self.shown, self.clock, self._ids = handler, [], StoppedClock(), itertools.count()
        self.refuse, self.gives_ids, self.skew = lambda text: None, True, 0
        config |= {"adapters": {"chat": f"{__name__}:Platform"}, "channels": {"chat": {"main": {}}}}
        (folder / "world.yaml").write_text(json.dumps({"notices": {"language": "en"}, **config}))
        self.gateway = gateway = Gateway.from_file(folder / "world.yaml")
        self.store, self.store.clock = gateway.store, self.clock
        self.operations, channel = Operations(self.store, "op"), gateway.channels[ACCOUNT]
        channel.adapter.world = self
        self._runner = Runner(self._handle, [], "test", gateway.config.agent, gateway.served, gateway.metrics)
        self._sender = Sender(self.store, channel, [ACCOUNT], gateway.metrics)
        self._sender._breaker.trip = lambda *args: 0

    async def __aenter__(self):
        await self.enter_async_context(self.gateway.opened(serve=True))
        isolate_handlers()
        return self

    def _handle(self, message, run):
        return self.handler(message, run)

    @property
    def texts(self):
        return [shown.text for shown in self.shown]

    def type(self, text, sender="ada", thread="", **fields):
        """A message as it is written now, to be delivered later."""
        fields = {"sent_at": self.clock.now - self.skew, "route": {"to": sender, "thread": thread}, **fields}
        key = {"provider": "chat", "account_id": "a", "session_key": "s", "id": f"in{next(self._ids)}"}
        return Message(text=text, sender=sender, thread=thread, **(key | fields))

    async def deliver(self, message):
        await self.gateway.intakes[ACCOUNT].take(message)
        return message

    async def say(self, text, **fields):
        """Two seconds later, someone writes. Returns what the bot then says."""
        self.clock.now += 2
        before = len(self.shown)
        await self.deliver(self.type(text, **fields))
        await self.work()
        return self.texts[before:]

    async def work(self):
        """Do all that is due."""
        lanes = (runs.claim, run_lane(ACCOUNT), self._runner), (sending.claim, send_lane(ACCOUNT), self._sender._send)
        while True:
            _, soonest = await self.store.transact(upkeep.watch)
            busy = soonest <= 0
            for claim, lane, work in lanes:
                claimed, soonest = await self.store.write(claim, lane, 10)
                busy |= bool(claimed) or soonest <= 0
                for item, content in claimed:
                    await asyncio.create_task(work(Lease(self.store, item, time.monotonic(), lambda: None), content))
            if not busy:
                return

    async def crash(self, writes):
        """Work, but die after so many transactions, and start again."""
        transact, left, died = self.store.transact, iter(range(writes)), asyncio.Event()

        async def until_death(work, session=""):
            if next(left, None) is None:
                died.set()
                await asyncio.Future()
            return await transact(work, session)

        before, self.store.transact = asyncio.all_tasks(), until_death
        work = [asyncio.create_task(self.work()), asyncio.create_task(died.wait())]
        await asyncio.wait(work, return_when=asyncio.FIRST_COMPLETED)
        await transact(lambda tx: tx.backlog())
        while tasks := asyncio.all_tasks() - before:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=0.01)
        self.store.transact = transact
        await self.store.attach()

    async def messages(self, **where):
        return [view async for view in self.operations.messages(Filter(**where))][::-1]

    async def states(self):
        return [message["state"] for message in await self.messages()]

    async def retry(self, index=0):
        before = len(self.shown)
        await self.operations.change_message("retry", (await self.messages())[index]["id"])
        await self.work()
        return self.texts[before:]
