"""The `mcp` channel, which serves guarded tools to other people's agents.

A write is a message, and each account has an agent of its own that makes the call. Only this file works without the
MCP SDK.
"""

from collections.abc import Iterable
from contextlib import AsyncExitStack
from functools import partial
from typing import Annotated, Any

from aiohttp import web
from msgspec.structs import replace
from pydantic import Field, field_validator

from ...channel.adapter import Adapter
from ...channel.host import Host
from ...channel.http import MAX_WAIT, Delivery
from ...config.fields import Duration, Secrets, at_most
from ...config.schema import AccountWithAgent, AgentSettings
from ...model.documents import Profile, ToolCall
from ...model.message import Message
from ...runtime.run import Run
from ...runtime.runner import Handler, Middleware
from ..model.tools.agent import AgentWithTools
from ..model.tools.settings import Name, ServerSettings

TIME_TO_STORE = 120  # seconds that a run has besides its call


class McpSettings(AccountWithAgent):
    token: Secrets
    wait: Annotated[Duration, at_most(MAX_WAIT)] = 25
    servers: Annotated[dict[Name, ServerSettings], Field(min_length=1)]

    @field_validator("servers")
    @classmethod
    def _say_where_to_ask(cls, servers: dict[str, ServerSettings]) -> dict[str, ServerSettings]:
        for server in servers.values():
            for name, tool in server.tools.items():
                if tool.mode == "approve" and not tool.to:
                    raise ValueError(f"{name} asks for approval, and a program cannot give one; set its `to`")
                if any(f"{{{word}}}" in str(tool.set) for word in ("address", "sender_phone")):
                    raise ValueError(f"{name} uses {{address}} or {{sender_phone}}, and a program has neither")
        return servers

    @field_validator("agent", "merge")
    @classmethod
    def _is_for_chats(cls, value: Any) -> Any:
        raise ValueError("is for chats; remove it")

    def own_agent(self) -> tuple[type, AgentSettings]:
        timeout = max(server.call_timeout for server in self.servers.values()) + TIME_TO_STORE
        return Caller, AgentSettings(type="mcp", on_crash="resume", timeout=timeout)


class Mcp(Adapter[McpSettings]):
    Settings = McpSettings
    has_webhook = False

    def __init__(self, settings: McpSettings, host: Host) -> None:
        super().__init__(settings, host)
        self.endpoint = f"/mcp/{host.name}"

    @classmethod
    def ttl_for(cls, settings: McpSettings, shared_ttl: float | None) -> float:
        """`dedupe.ttl` does not count, since the same call on another day is no retry."""
        return cls.default_ttl

    @property
    def identity(self) -> str:
        return self.host.name

    def verify(self, delivery: Delivery) -> None:
        raise NotImplementedError

    async def parse(self, event: Message) -> list[Message]:
        return [event]


async def _without_a_chat(message: Message, run: Run, call_next: Handler) -> None:
    """Nothing can be sent to a client. A text that middleware returns in place of the call is that call's outcome."""
    if (text := await call_next(message, run)) and not run.has_calls:
        run.note_call(ToolCall("1", message.raw["tool"], "{}", "not_done", f"Not called: {text}"))


class Caller(AgentWithTools[AgentSettings]):
    """Makes the one call that a message of its account stands for."""

    def rule(self, profile: Profile) -> Profile:
        return replace(super().rule(profile), serves_tools=True)

    @property
    def _account(self) -> str:
        return "/".join(map(str, self.place[1:]))

    async def open(self, resources: AsyncExitStack) -> None:
        channel = self.gateway.served[self._account]
        servers = channel.adapter.settings.servers
        place, has_other_work = (*self.place, "servers"), len(servers) > 1
        self._toolbox = self.open_toolbox(servers, place, resources, has_other_work=has_other_work)
        from .endpoint import Endpoint
        from .tools import ServedTools

        self._tools = ServedTools(self._toolbox, channel, self.gateway.store)
        self._endpoint = Endpoint(self._tools, channel, self.gateway.url)
        await resources.enter_async_context(self._endpoint.running())

    def around(self, middleware: list[Middleware]) -> list[Middleware]:
        return [_without_a_chat, *middleware] if middleware else []

    def routes(self) -> Iterable[web.AbstractRouteDef]:
        async def handle(request: web.Request) -> web.StreamResponse:
            return await self._endpoint.handle(request)

        return [web.route("*", self.gateway.served[self._account].path + end, handle) for end in ("", "/")]

    async def handle(self, message: Message, run: Run) -> None:
        from .call import ServedCall

        with self._tools.making(message):
            await ServedCall(message, run, partial(self.wording, run)).carry_out(self._toolbox)
