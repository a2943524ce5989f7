"""A handler under test: the real ledger and runner in this process, with no server and no platform."""

import itertools
import json
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self, get_args

from ..admin.operations import Operations
from ..admin.views import View, name_of
from ..agents import AGENTS
from ..agents.python import as_async
from ..app import Gateway
from ..channel.adapter import Adapter
from ..config.fields import parse_duration
from ..config.load import read_config
from ..config.source import Source
from ..ledger.consent.verdict import READING_TIME
from ..model.address import Address
from ..model.content import File
from ..model.documents import Action
from ..model.language import Language
from ..model.message import Message
from ..model.queries import Filter
from ..runtime.runner import Handler, Middleware
from ..support.errors import ConfigError
from .driver import Driver, StoppedClock
from .model import Json, Script, ScriptedModel
from .platform import Platform, Shown, as_attachment, stand_in

ACCOUNT = "test/main"


class Chat:
    """Tests a handler against the real gateway, with a temporary store and no server or platform.

    Use it as `async with Chat(handle) as chat:`, and then `assert await chat.say("hi") == ["Hello"]`.

    A method that makes something happen waits until the gateway has nothing more to do, and returns what the bot showed
    meanwhile. `chat.replies` lists all that it has shown. The gateway's clock is simulated; move it with `wait`.
    """

    def __init__(
        self,
        handler: Handler | str | None = None,
        *,
        accounts: Iterable[str] = (),
        middleware: Sequence[Middleware] = (),
        answers: Mapping[str, Any] = {},
        notices: Mapping[str, Any] = {},
        **agent: Any,
    ) -> None:
        """`handler` is a function, or a reference such as `"./bot.py:handle"`. Leave it out to test another agent type.

        `accounts` lists the accounts that the handler sends to, besides `test/main`. `answers` and `notices` are those
        sections of the YAML. Any other keyword is a setting under `agent:`.
        """
        self.replies: list[Shown] = []
        self._handler = None if isinstance(handler, str) else handler
        if isinstance(handler, str):
            agent = {"type": "python", "handler": handler, **agent}
        elif handler and agent.get("type") == "python":
            del agent["type"]  # the function takes the place of the default agent's
        self._middleware = middleware
        self._sections = {"answers": dict(answers), "notices": dict(notices)}
        self._accounts = dict.fromkeys([ACCOUNT, *accounts])
        self._path: Path | None = None
        self._model: ScriptedModel | None = None
        self._agent = {name: _from_here(value) for name, value in agent.items()}
        self._clock = StoppedClock()
        self._clock.now = time.time()  # a handler may sleep until a date
        self._ids = itertools.count(1)
        self._process = AsyncExitStack()

    @classmethod
    def from_config(cls, path: str | Path, *, model: Script | None = None) -> Self:
        """Test the bot of a YAML file, with its own MCP servers, and stand-ins for its store and platforms.

        `model` stands in for the model of an `openai` agent. It is a list of turns, or a function that makes a turn
        from a request's `messages`. A turn is a text, a call such as `("refund", {"order": "A-1"})`, or a list of them.
        """
        chat = cls()
        chat._path, chat._model = Path(path).resolve(), None if model is None else ScriptedModel(model)
        return chat

    @property
    def model_requests(self) -> list[Json]:
        """The bodies of the requests that the scripted model has had, each with its `messages` and `tools`."""
        return self._model.requests if self._model else []

    async def __aenter__(self) -> Self:
        self._folder = tempfile.TemporaryDirectory()
        try:
            await self._start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._process.aclose()
        self._folder.cleanup()

    def _source(self) -> Source:
        folder = Path(self._folder.name)
        if self._path:
            stand_in(source := Source(self._path), folder, has_script=bool(self._model))
            return source
        channels: dict[str, dict[str, Any]] = {}
        for account in self._accounts:
            provider, _, name = account.partition("/")
            channels.setdefault(provider, {})[name] = {}
        config = {"adapters": dict.fromkeys(channels, f"{Platform.__module__}:Platform"), "channels": channels}
        (folder / "chat.yaml").write_text(json.dumps({**config, **self._sections, "agent": self._agent}))
        return Source(folder / "chat.yaml")

    async def _start(self) -> None:
        self._gateway = gateway = Gateway(read_config(self._source(), AGENTS, Adapter), middleware=self._middleware)
        gateway.store.clock = self._clock
        for channel in gateway.channels.values():
            channel.adapter.shown = self.replies  # type: ignore[attr-defined]
        if self._handler:
            gateway.agents[""].handle = as_async(self._handler)  # type: ignore[method-assign,assignment]
        if self._model:
            models = [agent for agent in gateway.agents.values() if agent.settings.type == "openai"]
            if not models:
                raise ConfigError(f"{self._path}: no agent has `type: openai`, so there is no model to script")
            for agent in models:
                agent.complete = self._model.complete  # type: ignore[attr-defined]
        await self._process.enter_async_context(gateway.opened(serve=True))
        for agent in gateway.agents.values():  # a message would wait for such a tool, and show nothing
            for tool in await agent.check_tools():
                if tool.problem:
                    raise gateway.config.error((*agent.place, "mcp", tool.server, "tools", tool.tool), tool.problem)
        self._account = min(gateway.channels.values(), key=lambda channel: channel.only_receives).id
        self._driver, self._operations = Driver(gateway), Operations(gateway.store, "the test")

    async def say(
        self,
        text: str,
        *,
        sender: str = "ada",
        chat: str | None = None,
        files: Sequence[File] = (),
        crash_at: str | int | None = None,
        **fields: Any,
    ) -> list[Shown]:
        """Send the bot a message from `sender`, directly or in the chat at the address `chat`.

        Returns what the bot then shows to anyone. Any other keyword sets a field of the `Message`.

        `crash_at` simulates a crash, after which you call `restart`. Give an action's name to crash just after its
        function has run, or a number to crash after that many writes to the store.
        """
        address = Address.parse(chat or f"{self._account}:user:{sender}")
        if address.channel not in self._gateway.channels:
            raise ValueError(f"{address.channel} is not among the accounts: {', '.join(self._gateway.channels)}")
        provider, name = address.channel.split("/")
        is_direct = address.kind == "user"
        known: dict[str, Any] = {"id": f"m{next(self._ids)}", "group": not is_direct, "by_sender": is_direct}
        known["attachments"] = [*map(as_attachment, files)]
        self._clock.now += READING_TIME + 1
        self._last = Message(
            provider=provider,
            account_id=name,
            session_key=address.id,
            sender=address.id if is_direct else sender,
            text=text,
            route={"to": str(address)},
            **known | fields,
        )
        self._last.channel = address.channel
        return await self.deliver_again(crash_at=crash_at)

    async def tap(self, label: str, *, sender: str = "ada", crash_at: str | int | None = None) -> list[Shown]:
        """Tap the latest button with this label, in the chat where it shows. In a group, `sender` does.

        "Yes" and "No" also find an approval's buttons in another language or wording.
        """
        labels = [label]
        if label in ("Yes", "No"):
            notices = self._gateway.config.settings.notices
            labels += [notices.wording(language)[label.lower()] for language in get_args(Language)]
        for shown in reversed(self.replies):
            for found in filter(shown.buttons.__contains__, labels):
                choice = shown.buttons[found]
                return await self.say(found, sender=sender, chat=shown.to, crash_at=crash_at, choice=choice)
        raise AssertionError(f"no button says {label!r}; the bot has shown {self.replies}")

    async def deliver_again(self, *, crash_at: str | int | None = None) -> list[Shown]:
        """Deliver the last message or tap again, as a platform does when it retries."""
        await self._gateway.intakes[self._last.channel].take(self._last)
        return await self._work(crash_at)

    async def restart(self) -> list[Shown]:
        """Stop the gateway and start it on the same store, as after a crash or a deployment."""
        await self._process.aclose()
        await self._start()
        return await self._work()

    async def wait(self, duration: str | float) -> list[Shown]:
        """Move the gateway's clock forward by a duration such as `"4h"`, so that questions expire and sleeps end.

        It stops on the way for each tick of a schedule, and each reminder.
        """
        before, end = len(self.replies), self._clock.now + parse_duration(duration)
        while (stop := self._clock.now + await self._driver.until_next_appointment()) < end:
            self._clock.now = stop
            await self._work()
        self._clock.now = end
        await self._work()
        return self.replies[before:]

    async def _work(self, crash_at: str | int | None = None) -> list[Shown]:
        before, writes = len(self.replies), itertools.count()

        async def dies_now() -> bool:
            if isinstance(crash_at, str):
                started = await self._gateway.store.page(Action, Filter(state="started"), 100)
                return any(action.name == crash_at for action in started)
            return next(writes) == crash_at

        if crash_at is None:
            await self._driver.work()
        elif not await self._driver.work_until_crash(dies_now) and isinstance(crash_at, str):
            raise AssertionError(f"no action {crash_at!r} was begun, so there was no crash")
        if self._model and (mistake := self._model.mistake):
            self._model.mistake = None
            raise mistake
        return self.replies[before:]

    async def messages(self) -> list[View]:
        """Return the messages, oldest first, as `gateway messages list --json` does.

        Each has `text`, `state` and `reason`.
        """
        return [view async for view in self._operations.messages(Filter())][::-1]

    async def actions(self) -> list[tuple[str, str]]:
        """The name and state of each call through `run.once`, oldest first."""
        found = [effect async for effect in self._operations.effects(Filter()) if isinstance(effect, Action)]
        return [(action.name, action.state) for action in reversed(found)]

    async def resolve(self, name: str, *, done: bool, result: Any = None) -> list[Shown]:
        """Act as an operator who says whether the unknown action with this name happened, and with what `result`."""
        (action,) = [
            effect async for effect in self._operations.effects(Filter(state="unknown")) if name_of(effect) == name
        ]
        await self._operations.change_action("done" if done else "not-done", action.id, json.dumps(result))
        return await self._work()

    async def retry(self) -> list[Shown]:
        """Act as an operator who retries the latest message that needs a person."""
        (message,) = [view async for view in self._operations.messages(Filter(needs_person=True), 1)]
        await self._operations.change_message("retry", message["id"])
        return await self._work()


def _from_here(value: Any) -> Any:
    """Resolve a relative path from the working folder, since the test has no configuration file."""
    return f"{Path.cwd()}/{value}" if isinstance(value, str) and value.startswith(("./", "../")) else value
