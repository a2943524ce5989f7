from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

from aiohttp import web

from ..config.schema import AgentSettings
from ..message import Message

if TYPE_CHECKING:
    from ..app import Gateway
    from ..dispatch.run import Run

S = TypeVar("S", bound=AgentSettings)


class Agent(ABC, Generic[S]):
    Settings: ClassVar[type[AgentSettings]] = AgentSettings

    def __init__(self, settings: S, gateway: "Gateway") -> None:
        self.settings = settings
        self.gateway = gateway
        self.name = settings.type  # for the log

    async def open(self, resources: AsyncExitStack) -> None:
        """Load the user's code and take what the agent needs. Raises `ConfigError`."""
        return

    def routes(self) -> Iterable[web.AbstractRouteDef]:
        return ()

    @abstractmethod
    async def handle(self, message: Message, run: "Run") -> str | None: ...


def as_text(message: Message) -> str:
    """The whole message for an agent that reads only text."""
    lines = [f"> {line}" for line in message.quoted.splitlines()]
    lines += [message.text] if message.text else []
    lines += [f"[{item.kind}: {item.name}]" if item.name else f"[{item.kind}]" for item in message.attachments]
    return "\n".join(lines)
