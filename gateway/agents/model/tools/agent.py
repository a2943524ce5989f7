"""What the agents with MCP servers share: starting those servers, and checking their tools."""

from collections.abc import Container
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from ....channel.channel import locate
from ....config.source import Place
from ....model.documents import ToolKeys
from ...base import Agent, S, ToolReport
from .settings import ServerSettings
from .withdraw import Withdraw

if TYPE_CHECKING:
    from .toolbox import Toolbox


class AgentWithTools(Agent[S]):
    toolbox: "Toolbox | None" = None

    def own_tool_names(self) -> list[str]:
        """The names of the gateway's own tools that this agent may offer."""
        return [Withdraw.name]

    def open_toolbox(
        self, servers: dict[str, ServerSettings], place: Place, resources: AsyncExitStack, *, has_other_work: bool
    ) -> "Toolbox":
        """Raises `ConfigError`. `place` is that of the servers' settings.

        With `has_other_work`, each server leaves a quarter of the workers to the messages that do not need it.
        """
        config, self._servers_place, workers = self.gateway.config, place, self.settings.concurrency
        seats = workers - workers // 4 if has_other_work else workers
        try:
            from .toolbox import Toolbox
        except ImportError:
            raise config.error(place, 'needs the MCP SDK; pip install "once-gateway[mcp]"') from None
        try:
            self.toolbox = Toolbox(servers, config.folder, self.own_tool_names(), seats)
            for tool in self.toolbox.tools.values():
                if tool.settings.to:
                    place = (*self._servers_place, tool.server.name, "tools", tool.name, "to")
                    locate(self.gateway.served, tool.settings.to)
        except ValueError as error:
            raise config.error(place, str(error)) from None
        resources.push_async_callback(self.toolbox.close)
        return self.toolbox

    async def keep_up(self) -> None:
        for server in self.toolbox.servers if self.toolbox else ():
            server.checking()  # so that the first message need not wait for it to start

    def tool_terms(self) -> dict[str, str]:
        return {name: tool.terms for name, tool in self.toolbox.tools.items()} if self.toolbox else {}

    async def check_keys(self, accounts: Container[str]) -> list[str]:
        if self.toolbox is None:
            return []
        from . import used_keys

        tools = self.toolbox.tools.values()
        actions = {tool.action for tool in tools}
        used = [one async for one in self.gateway.store.every(ToolKeys) if one.channel in accounts or one.id in actions]
        try:
            return [*used_keys.warnings(used, tools)]
        except used_keys.KeysFreed as error:
            place = (*self._servers_place, error.tool.server.name, "tools", error.tool.name)
            raise self.gateway.config.error(place, str(error)) from None

    async def check_tools(self) -> list[ToolReport]:
        return await self.toolbox.report() if self.toolbox else []
