"""Puts the gateway together from its configuration."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec.structs import replace
from yarl import URL

from .admin import alerts
from .agents import AGENTS, stale_requests
from .agents.base import Agent
from .agents.http.run_api import RunApi
from .channel.adapter import Adapter
from .channel.channel import Channel, locate
from .channel.client import Client
from .channel.http import problem
from .config.fields import DeskSettings, format_duration
from .config.load import Config, read_config
from .config.source import Place, Source
from .delivery.render import Renderer
from .delivery.sender import Sender
from .intake import webhook
from .intake.intake import Intake
from .intake.schedule import Schedule, Ticker
from .intake.send_endpoint import SendEndpoint
from .intake.sends import Sends
from .intake.standby import listen_or_stand_by
from .intake.uploads import Uploads
from .ledger.operator import accounts
from .ledger.outbox.replies import Target
from .ledger.tx import Rules
from .model.address import plain_id
from .model.answers import Vocabulary
from .model.documents import Desk
from .runtime.attachment_texts import AttachmentTexts
from .runtime.runner import Middleware, Runner
from .runtime.runtime import Runtime
from .store import marks, rewind
from .store.factory import make_store, marks_folder, store_path
from .store.workers import forever
from .support.errors import StoreUnavailable
from .support.logs import log
from .support.metrics import Metrics


def load_config(path: str | Path) -> Config:
    """Read and check a configuration file. Raises `ConfigError`."""
    return read_config(Source(Path(path)), AGENTS, Adapter)


def origin(host: str, port: int) -> str:
    """Return the URL at which this machine reaches a listener."""
    return str(URL.build(scheme="http", host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port=port))


class Gateway:
    """A whole gateway, for embedding in an aiohttp application.

    For example: `web.run_app(Gateway.from_file("config.yaml").app())`. Creating a gateway starts nothing. It opens its
    store and handles messages while its `app()` is served.
    """

    def __init__(self, config: Config, *, middleware: Iterable[Middleware] = ()) -> None:
        settings = config.settings
        self.config = config
        self.url = (settings.server.public_url or origin(settings.server.host, settings.server.port)).rstrip("/")
        self.client = Client()
        self.metrics = Metrics()
        rules = Rules(
            history=settings.history,
            audit=settings.audit,
            backlog=settings.limits.backlog,
            session_backlog=settings.limits.session_backlog,
            vocabulary=Vocabulary(settings.answers.yes, settings.answers.no),
            named_only=settings.answers.named_only,
        )
        self.store = make_store(settings, config.folder, rules)
        self.marks_folder = marks_folder(settings, config.folder)
        self.intakes = {a.id: Intake(a, self.store, self.client, self.metrics) for a in config.accounts}
        self.channels = {id: intake.channel for id, intake in self.intakes.items()}
        schedules = {id: intake for id, intake in self.intakes.items() if isinstance(intake.adapter, Schedule)}
        self.tickers = {id: Ticker(intake, self.store, settings.zone_or_local) for id, intake in schedules.items()}
        self.texts = AttachmentTexts(self.store, self.client, settings.transcribe)
        self._refuse_rival_listeners()
        self.agents: dict[str, Agent[Any]] = {agent.name: agent.type(agent, self) for agent in config.agents}
        self.served = dict(self.channels)  # also by their former names
        self._middleware = [*(self._load_middleware(*item) for item in enumerate(settings.middleware)), *middleware]
        for id, channel in self.channels.items():
            channel.renderer = Renderer(channel, settings.notices)
            rules.accounts[id] = self._agent_of(channel).rule(channel.profile(sorted(self.channels)))
            rules.accounts[id].has_middleware = bool(self._middleware)
            rules.accounts[id].has_ticks = id in self.tickers
        self.sends = Sends(self.store, self.served)
        if settings.alerts.to:
            self._locate(("alerts", "to"), settings.alerts.to)
        for channel in self.channels.values():
            if channel.only_receives and (address := channel.adapter.reply_to):
                place = ("channels", channel.account.provider, channel.account.name, "to")
                channel.redirect = self._locate(place, address)
            if channel.account.settings.desk:
                self._add_desk(channel, channel.account.settings.desk)
        self._background: list[asyncio.Task[None]] = []

    @classmethod
    def from_file(cls, path: str | Path, *, middleware: Iterable[Middleware] = ()) -> Self:
        """Build a gateway from a YAML file. Raises `ConfigError`, which names the setting that is wrong.

        Each `middleware` is an `async def f(message, run, call_next)`. They run inside those that the file lists.
        """
        return cls(load_config(path), middleware=middleware)

    def _refuse_rival_listeners(self) -> None:
        """Where a platform allows one listener, two accounts for the same bot would keep cutting each other off."""
        first: dict[tuple[str, str], str] = {}
        for id, channel in self.channels.items():
            account, adapter = channel.account, channel.adapter
            if adapter.streams and adapter.one_listener:
                rival = first.setdefault((account.provider, adapter.identity), id)
                if rival != id:
                    raise self.config.error(
                        ("channels", account.provider, account.name),
                        f"is the same bot as {rival}, and only one account can listen for a bot; remove one of them",
                    )

    def _locate(self, place: Place, address: str) -> tuple[Channel, Target]:
        """Resolve the address in the setting at `place`. Raises `ConfigError` if it leads nowhere."""
        try:
            return locate(self.channels, address)
        except ValueError as error:
            raise self.config.error(place, str(error)) from None

    def _add_desk(self, channel: Channel, settings: DeskSettings) -> None:
        place, profiles = (
            ("channels", channel.account.provider, channel.account.name, "desk"),
            self.store.rules.accounts,
        )
        if channel.only_receives:
            raise self.config.error(place, "is for chats; remove it")
        desk = Desk(settings.wait, settings.idle, by=[*map(plain_id, settings.by)])
        profiles[channel.id].desk = desk
        profiles[channel.id].commands.setdefault("/human", "human")
        if settings.to:
            other, target = self._locate((*place, "to"), settings.to)
            if not other.adapter.has_quotes:
                raise self.config.error((*place, "to"), "has no threads or quotes; leave it out, and use the console")
            if not (target.to or getattr(other.account.settings, "require_mention", True)):
                advice = f"needs require_mention on {other.id}, or colleagues' talk among themselves would be passed on"
                raise self.config.error((*place, "to"), advice)
            desk.to = target.address
            profiles[other.id].desk_chats.setdefault(target.session, []).extend(desk.by)

    def _agent_of(self, channel: Channel) -> Agent[Any]:
        return self.agents[channel.account.agent]

    def _load_middleware(self, index: int, reference: str) -> Middleware:
        middleware: Middleware = self.config.load(("middleware", index), reference)
        if not callable(middleware):
            raise self.config.error(
                ("middleware", index), "must name a function like `async def f(message, run, call_next)`"
            )
        return middleware

    def app(self) -> web.Application:
        """Return an aiohttp application that runs the gateway while it is served, alone or through `add_subapp`."""

        async def lifetime(app: web.Application) -> AsyncIterator[None]:
            async with self.opened(serve=True):
                self.start()
                yield
                await self.stop()

        async def stop_intake(app: web.Application) -> None:
            await self.stop_intake()

        app = web.Application()
        app.add_routes(self.routes())
        app.cleanup_ctx.append(lifetime)
        app.on_shutdown.append(stop_intake)
        return app

    def routes(self) -> list[web.AbstractRouteDef]:
        """Return the routes of the public listener: webhooks, health checks, and those of agents and adapters."""
        routes = [route for agent in self.agents.values() for route in agent.routes()]
        routes += [web.get("/healthz", self._healthz), web.get("/readyz", self._readyz)]
        uploads = Uploads()
        routes += RunApi(self.store, uploads, self.served).routes()
        if (send := self.config.settings.send).token:
            endpoint = SendEndpoint(send, self.sends, uploads, self.served, self._is_closing)
            routes.append(web.post("/send", endpoint.handle))
        for channel in self.channels.values():
            routes += channel.adapter.routes()
        for (method, path), handler in self.webhooks().items():
            routes += [web.route(method, path, handler)]
            routes += [web.get(path, handler, allow_head=False)] if method != "GET" else []  # for a handshake
        return routes

    def webhooks(self) -> dict[tuple[str, str], Handler]:
        """Return each account's webhook handler, by HTTP method and path."""
        intakes = (
            intake for intake in self.intakes.values() if intake.adapter.has_webhook and not intake.adapter.streams
        )
        return {intake.channel.route: partial(webhook.handle, intake) for intake in intakes}

    def warnings(self) -> list[str]:
        """Return a warning for each account whose TTL is too short to catch its platform's retries."""
        return [
            f"{id}: a ttl of {format_duration(channel.account.ttl)} is shorter than the platform's retry window of "
            f"{format_duration(channel.adapter.retry_window)}, so a late retry can run twice"
            for id, channel in self.channels.items()
            if channel.account.ttl < channel.adapter.retry_window
        ]

    def marks_warning(self) -> str:
        """Return a warning if the folder for marks is unfit, so that a restored store might go unnoticed."""
        file = store_path(self.config.settings, self.config.folder)
        return marks.why_unfit(self.marks_folder, file)

    @asynccontextmanager
    async def opened(self, *, serve: bool) -> AsyncIterator[None]:
        """Open the store and load the agents. With `serve`, also upgrade the store and register the accounts."""
        async with AsyncExitStack() as resources:
            resources.push_async_callback(self.client.close)
            resources.push_async_callback(self.store.close)
            await self.store.open(serve=serve)
            for agent in self.agents.values():
                await agent.open(resources)
            await self.store.check_durability()
            if serve:
                await self.store.upgrade()
                self._guard = await rewind.set_guard(self.store, self.marks_folder)
                resources.callback(lambda: self._guard.marks.close())
                await self._take_accounts()
                for ticker in self.tickers.values():
                    await ticker.begin()
                stale = await self._stale_requests()
                for warning in await self._store_warnings(stale):
                    log.warning("settings_changed", advice=warning)
                await stale_requests.close(self.store, stale)
            yield

    async def check_store(self) -> list[str]:
        """Return warnings about what the tools' settings mean for the store. Raises `ConfigError`."""
        return await self._store_warnings(await self._stale_requests())

    async def _store_warnings(self, stale: dict[int, str]) -> list[str]:
        found = stale_requests.warnings(stale)
        for agent in self.agents.values():
            found += await agent.check_keys({id for id, one in self.served.items() if self._agent_of(one) is agent})
        return found

    async def _stale_requests(self) -> dict[int, str]:
        terms = {id: self._agent_of(channel).tool_terms() for id, channel in self.served.items()}
        return await stale_requests.find(self.store, terms)

    @asynccontextmanager
    async def store_opened(self) -> AsyncIterator[None]:
        """Open only the store, for a command that writes to it while a server may be running."""
        try:
            await self.store.open(serve=False)
            await self.store.upgrade()
            yield
        finally:
            await self.store.close()

    @asynccontextmanager
    async def opened_to_check(self) -> AsyncIterator[bool]:
        """Open the store and the agents without writing anything. Gives whether the store exists yet."""
        async with AsyncExitStack() as resources:
            resources.push_async_callback(self.client.close)
            resources.push_async_callback(self.store.close)
            exists = await self.store.open_to_check()
            for agent in self.agents.values():
                await agent.open_to_check(resources)
            await self.store.check_durability()
            yield exists

    async def _take_accounts(self) -> None:
        """Register the accounts. A renamed account also serves what was stored under its former name."""
        profiles = self.store.rules.accounts
        for former, present in (await self.store.transact_with_retry(accounts.register)).items():
            self.served[former], profiles[former] = self.served[present], replace(profiles[present], id=former)
        await self.store.attach()

    def runners(self) -> dict[Runner, list[str]]:
        """Build a runner for each agent, with the ids of the accounts that it serves."""
        return {
            Runner(agent.handle, agent.around(self._middleware), agent.name, agent.settings, self): [
                id for id, channel in self.served.items() if self._agent_of(channel) is agent
            ]
            for agent in self.agents.values()
        }

    def senders(self) -> list[Sender]:
        """Build a sender for each account."""
        return [
            Sender(self.store, channel, [id for id, other in self.served.items() if other is channel], self.metrics)
            for channel in self.channels.values()
        ]

    def start(self) -> None:
        """Start running messages, sending replies and listening. Call this inside `opened(serve=True)`."""
        for warning in self.warnings():
            log.warning("short_ttl", risk=warning)
        self._runtime, self._senders = Runtime(self.store, self.runners()), self.senders()
        self._runtime.start()
        for sender in self._senders:
            sender.start()
        streams = [intake for intake in self.intakes.values() if intake.adapter.streams]
        loops = [partial(listen_or_stand_by, intake, self.store) for intake in streams]
        loops.append(partial(rewind.watch, self.store, self._guard))
        loops += [partial(agent.keep_up) for agent in self.agents.values()]
        loops += [partial(ticker.run) for ticker in self.tickers.values()]
        if self.config.settings.alerts.to:
            loops.append(partial(alerts.watch, self.store, self.sends, self.config))
        self._background = [asyncio.create_task(forever(loop.func.__name__, loop)) for loop in loops]

    async def stop_intake(self) -> None:
        """Stop taking messages, and end the long connections. Runs and sends go on."""
        for intake in self.intakes.values():
            intake.closing = True
        self.store.signals.announce_all()
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)

    async def stop(self) -> None:
        """Stop taking messages, and give runs and sends `server.shutdown_grace` to finish."""
        grace = self.config.settings.server.shutdown_grace
        deadline = time.monotonic() + grace
        await asyncio.gather(self.stop_intake(), self._runtime.stop_runs(grace))
        await asyncio.gather(*(sender.stop(deadline - time.monotonic()) for sender in self._senders))
        await self._runtime.close()

    def _is_closing(self) -> bool:
        return any(intake.closing for intake in self.intakes.values())

    async def _healthz(self, request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _readyz(self, request: web.Request) -> web.Response:
        if self._is_closing():
            return problem(503, "the gateway is stopping")
        try:
            await self.store.ping()
        except StoreUnavailable:
            return problem(503, "the store takes no writes")
        return web.Response(text="ready\n")
