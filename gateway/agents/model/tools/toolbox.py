"""The tools that an agent offers: those on the operator's list, as their servers describe them."""

import asyncio
import json
import re
from collections import Counter
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from ....model.message import Message
from ....support.ids import derive
from ...base import ToolReport
from ..prompt import Json
from .arguments import BadCall, fill
from .rules import may_call
from .schema import for_model
from .server import Listing, Server
from .settings import ServerSettings, ToolSettings


class Tool(NamedTuple):
    server: Server
    name: str
    settings: ToolSettings

    @property
    def title(self) -> str:
        """The tool's name as people see it."""
        return f"{self.server.name} {self.name}"

    @property
    def action(self) -> str:
        """The name of its actions, to which its business keys belong."""
        return self.settings.action or self.title

    @property
    def terms(self) -> str:
        """A digest of all that a yes to one of its calls rests on: where the call goes, and under which rules."""
        own, server = (
            self.settings.model_dump(mode="json", exclude={"timeout", "remind"}, exclude_defaults=True),
            self.server.settings,
        )
        headers = {name: value.get_secret_value() for name, value in server.headers.items()}
        return derive(self.title, json.dumps([own, server.command, server.env, server.url, headers], sort_keys=True))

    @property
    def key_recipe(self) -> str:
        """What its business keys are made from, in words."""
        fixed = self.settings.set
        return " and ".join(f"{name} = {fixed[name]}" if name in fixed else name for name in self.settings.key)

    def completed(self, given: Json, message: Message, token: str, phone: str = "") -> Json:
        """The arguments with those that `set` fixes. Raises `BadCall` if a placeholder has no value."""
        values = {"sender": message.sender, "sender_phone": phone, "address": message.address, "token": token}
        return {**given, **fill(self.settings.set, values)}

    def problem(self, listing: Listing) -> str:
        """Say why the tool cannot be used, if so.

        A misspelt name under `set` counts, since the model would then choose the real argument.
        """
        if self.name not in listing:
            return "the server has no such tool"
        known = listing[self.name].input_schema.get("properties", {})
        lacking = [
            name for name in (*self.settings.set, *self.settings.key, *self.settings.unless) if name not in known
        ]
        return f"the tool has no argument {', '.join(lacking)}" if lacking else ""

    async def schema(self) -> Json:
        """Return the tool's schema, if its server is up. Raises `Unreachable` or `BadCall`."""
        if problem := self.problem(listing := await self.server.listing()):
            raise BadCall(problem)
        return listing[self.name].input_schema


class Toolbox:
    def __init__(self, servers: dict[str, ServerSettings], folder: Path, own_names: Container[str], seats: int) -> None:
        """Raises `ValueError` if a model could not tell two tools apart. `own_names` are the gateway's own tools."""
        self.servers = [Server(name, settings, folder, seats) for name, settings in servers.items()]
        listed = [Tool(server, *item) for server in self.servers for item in server.settings.tools.items()]
        uses = Counter(tool.name for tool in listed)
        self.tools: dict[str, Tool] = {}  # by the name that the model knows
        for tool in listed:
            name = re.sub(r"[^A-Za-z0-9_-]", "_", tool.name if uses[tool.name] == 1 else tool.title)[:64]
            if name in own_names:
                name = re.sub(r"[^A-Za-z0-9_-]", "_", tool.title)[:64]
            if (other := self.tools.setdefault(name, tool)) is not tool:
                raise ValueError(f"a model would know both {other.title} and {tool.title} as {name}; list only one")

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self.servers))

    async def offer(self, message: Message | None) -> list[Json]:
        """Describe the tools that this sender may use, or with no message all of them, for the model.

        If a server has never answered, its tools are offered by name alone, so that only the messages that need them
        wait.
        """
        found = await asyncio.gather(*(server.last_listing() for server in self.servers))
        listings, offered = dict(zip(self.servers, found, strict=True)), []
        for name, tool in self.tools.items():
            if message and not may_call(tool.settings, message):
                continue
            if (listing := listings[tool.server]) is None:
                offered.append({"name": name, "parameters": {"type": "object", "properties": {}}})
            elif not tool.problem(listing):
                described = listing[tool.name]
                parameters = for_model(described.input_schema, tool.settings)
                offered.append({"name": name, "description": described.description or "", "parameters": parameters})
        return [{"type": "function", "function": function} for function in offered]

    async def report(self) -> list[ToolReport]:
        async def report(tool: Tool) -> ToolReport:
            if failure := await asyncio.shield(tool.server.checking()):
                problem = f"the server cannot be reached: {failure}"
            else:
                problem = tool.problem(await tool.server.last_listing() or {})
            return ToolReport(tool.server.name, tool.name, tool.settings.mode, problem)

        return await asyncio.gather(*map(report, self.tools.values()))
