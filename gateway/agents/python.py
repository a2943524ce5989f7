import inspect
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from ..config.fields import Word
from ..config.schema import AgentSettings
from ..model.message import Message
from ..runtime.run import Run
from ..runtime.runner import Handler
from ..runtime.threads import call
from .base import Agent


def as_async(handler: Any) -> Handler:
    """A plain function runs in a thread."""
    return handler if inspect.iscoroutinefunction(handler) else partial(call, handler)


class PythonSettings(AgentSettings):
    handler: Word


class Python(Agent[PythonSettings]):
    """The user's own `async def handle(message, run)`."""

    Settings = PythonSettings

    async def open(self, resources: AsyncExitStack) -> None:
        place, self.name = (*self.place, "handler"), self.settings.handler
        handler = self.gateway.config.load(place, self.settings.handler)
        self._handler = as_async(handler)
        try:
            inspect.signature(handler).bind("message", "run")
        except (TypeError, ValueError):
            raise self.gateway.config.error(
                place, "must name a function like `async def handle(message, run)`"
            ) from None

    async def handle(self, message: Message, run: Run) -> str | None:
        return await self._handler(message, run)
