"""A gateway in this process, with the real ledger and runner, on a clock of the test's own. Nothing runs unasked."""

import itertools
import json
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

from gateway import Adapter, Destination, Gateway, Message
from gateway.admin import audit
from gateway.admin.erasure import Person
from gateway.admin.operations import Operations
from gateway.ledger.operator import upkeep
from gateway.ledger.tx import origin_of
from gateway.model.content import Choice
from gateway.model.documents import Operator
from gateway.model.queries import Filter
from gateway.store import rewind
from gateway.testing.driver import Driver, StoppedClock

ACCOUNT = "chat/main"


@dataclass
class Shown:
    id: str
    text: str
    to: str
    thread: str
    at: float = 0
    buttons: Sequence[Choice] = ()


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
        shown = Shown(f"out{len(world.shown)}", reply.text, **reply.route, at=world.clock.now, buttons=reply.choices)
        world.shown.append(shown)
        world.on_shown(shown)  # if this raises, the message is in the chat but the gateway is not told so
        return shown.id if world.gives_ids else None


class PlatformWithButtons(Platform):
    async def send_buttons(self, reply):
        return await self.send(reply)


class World(AsyncExitStack):
    def __init__(self, folder, handler, buttons=False, account=None, **config):
        super().__init__()
        self.handler, self.shown, self.clock, self._ids = handler, [], StoppedClock(), itertools.count()
        self.refuse, self.gives_ids, self.skew = lambda text: None, True, 0
        self.on_shown = lambda shown: None
        platform = PlatformWithButtons if buttons else Platform
        config |= {
            "adapters": {"chat": f"{__name__}:{platform.__name__}"},
            "channels": {"chat": {"main": account or {}}, **config.get("channels", {})},
        }
        (folder / "world.yaml").write_text(json.dumps({"notices": {"language": "en"}, **config}))
        self.gateway = gateway = Gateway.from_file(folder / "world.yaml")
        self.store, self.store.clock = gateway.store, self.clock
        self.operations, channel = Operations(self.store, "op"), gateway.channels[ACCOUNT]
        channel.adapter.world = self
        gateway.agents[""].handle = self._handle

    async def __aenter__(self):
        await self.enter_async_context(self.gateway.opened(serve=True))
        self._driver = Driver(self.gateway)
        self._driver.senders[0]._breaker.trip = lambda *args: 0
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

    def work(self):
        return self._driver.work()

    async def crash(self, writes):
        """Work, but die after so many transactions, and start again."""
        left = iter(range(writes))

        async def dies_now():
            return next(left, None) is None

        await self._driver.work_until_crash(dies_now)
        await self.store.attach()

    async def messages(self, **where):
        return [view async for view in self.operations.messages(Filter(**where))][::-1]

    async def audit(self):
        return [(row["name"], row["outcome"]) async for row in audit.rows(self.store, Filter())][::-1]

    async def erase(self, sender):
        person = await Person.find(self.store, sender)
        await person.stop_runs(self.store, Operator("op"))
        await person.erase(self.store, Operator("op"))

    async def purge(self, after):
        self.clock.now += after
        while await self.store.transact(upkeep.purge):
            pass

    async def restore(self):
        """Treat the store as one that has just been restored from a backup."""
        await rewind.hold_unfinished(self.store, await self.store.view(origin_of), self.clock.now)
        self.clock.now += 1

    async def states(self):
        return [message["state"] for message in await self.messages()]

    async def retry(self, index=0):
        before = len(self.shown)
        await self.operations.change_message("retry", (await self.messages())[index]["id"])
        await self.work()
        return self.texts[before:]
