import inspect
from contextlib import AsyncExitStack

from ..config.fields import Word
from ..config.schema import AgentSettings
from ..dispatch.run import Run
from ..dispatch.threads import call
from ..message import Message
from .base import Agent


class PythonSettings(AgentSettings):
    handler: Word


class Python(Agent[PythonSettings]):
    """The user's own `async def handle(message, run)`."""

    Settings = PythonSettings

    async def open(self, resources: AsyncExitStack) -> None:
        place, self.name = ("agent", "handler"), self.settings.handler
        self._handler = self.gateway.config.load(place, self.settings.handler)
        try:
            inspect.signature(self._handler).bind("message", "run")
        except (TypeError, ValueError):
            raise self.gateway.config.error(
                place, "must name a function like `async def handle(message, run)`"
            ) from None

    async def handle(self, message: Message, run: Run) -> str | None:
        reply: str | None = await call(self._handler, message, run)
        return reply
