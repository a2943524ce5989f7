from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AsyncExitStack
from typing import ClassVar, Generic, Protocol, TypeVar

from aiohttp import web

from ..channel.channel import Channel
from ..channel.client import Client
from ..config.load import Config
from ..config.schema import AgentSettings
from ..model.documents import Record
from ..model.message import Message
from ..runtime.run import Run
from ..store.base import Store

S = TypeVar("S", bound=AgentSettings)


class Services(Protocol):
    """What an agent may use of the gateway."""

    config: Config
    client: Client
    store: Store
    url: str

    def channel_of(self, record: Record) -> Channel | None: ...


class Agent(ABC, Generic[S]):
    Settings: ClassVar[type[AgentSettings]] = AgentSettings

    def __init__(self, settings: S, gateway: Services) -> None:
        self.settings = settings
        self.gateway = gateway
        self.name = settings.type  # for the log

    async def open(self, resources: AsyncExitStack) -> None:
        """Load the user's code and take what the agent needs. Raises `ConfigError`."""
        return

    def routes(self) -> Iterable[web.AbstractRouteDef]:
        return ()

    @abstractmethod
    async def handle(self, message: Message, run: Run) -> str | None: ...
